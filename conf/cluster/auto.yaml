# The cluster that RAY_ADDRESS names; else this process, for scores that are soon read; else embedded.
defaults:
  - embedded
  - _self_

mode: auto
