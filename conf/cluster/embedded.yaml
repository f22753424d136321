# A private Ray on this machine, or the cluster that RAY_ADDRESS names.
mode: ray
address: null
cpus: null
actors: null
gpus_per_actor: null
replicate_chunks: null
wait_s: 0
