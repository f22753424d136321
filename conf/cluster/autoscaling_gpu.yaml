# Join a cluster that adds GPU workers on demand, so that none need exist when the job starts.
mode: ray
address: ${oc.env:RAY_ADDRESS,auto}
actors: 4
gpus_per_actor: 1
wait_s: 1200
