# Start a private Ray on this machine, unless RAY_ADDRESS names a cluster.
mode: ray
