# A cluster that adds GPU workers on demand, so that none need exist when the job starts.
defaults:
  - existing
  - _self_

actors: 4
gpus_per_actor: 1
wait_s: 1200
