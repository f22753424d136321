description: DistilBERT SST-2 scores of the demo texts, which are model-written and model-labelled.
reference: films
platforms:
  films: ${cpfe_ray_demo:}/scores/films.csv
  products: ${cpfe_ray_demo:}/scores/products.csv
  chat: ${cpfe_ray_demo:}/scores/chat.csv
  clinic: ${cpfe_ray_demo:}/scores/clinic.csv
