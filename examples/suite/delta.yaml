reference: reviews
classes: [negative, positive]
columns: {id: post}
platforms: # each takes its own rows of the table's platform column
  reviews: {dataset: "examples.delta_table:posts"}
  forum: {dataset: "examples.delta_table:posts"}
