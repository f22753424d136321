# The same steps in one process, without Ray.
defaults:
  - embedded
  - _self_

mode: in_process
