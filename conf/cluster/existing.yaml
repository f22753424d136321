# Join a running cluster: the one at RAY_ADDRESS, or else the one that this machine belongs to.
mode: ray
address: ${oc.env:RAY_ADDRESS,auto}
