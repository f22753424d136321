# A running cluster: the one at RAY_ADDRESS, or else the one that this machine belongs to.
defaults:
  - embedded
  - _self_

address: ${oc.env:RAY_ADDRESS,auto}
