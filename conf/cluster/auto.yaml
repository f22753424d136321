# Use the cluster that RAY_ADDRESS names. Without one, run a small audit in this process,
# and a larger one on a private Ray. These are the default settings, so this file changes none.
