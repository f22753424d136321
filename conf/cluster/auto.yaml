# Use the cluster that RAY_ADDRESS names. Without one, audit small files of scores in this process,
# and anything else on a private Ray. These are the default settings, so this file changes none.
