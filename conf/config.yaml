defaults:
  - suite: demo # set aside when reference or platform names data of your own
  - cpfe_ray_settings # every setting and its default, generated from cpfe_ray/config.py
  - cluster: auto
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  output_subdir: null
  job:
    chdir: false
    name: cpfe_ray
  run:
    dir: ${cpfe_ray_scratch:}
  sweep:
    dir: ${cpfe_ray_scratch:}
  help:
    template: |
      Audit a text classifier across platforms, on five axes.

        cpfe-ray                                  the bundled demo
        cpfe-ray suite=demo_scores                the same, with no model
        cpfe-ray model=ID reference=a.csv 'platform=[b.csv,c.csv]'
        cpfe-ray reference=preds/a.csv 'platform=preds/*.csv' dry_run=true
        cpfe-ray model=ID reference=a.csv platform=unlabelled.csv to_label=600
        cpfe-ray --config-dir mine suite=weekly   mine/suite/weekly.yaml
        cpfe-ray -m model=OLD,NEW baseline=OLD reference=a.csv platform=b.csv
        cpfe-ray --version

      `python -m cpfe_ray.run` is the same command.

      Flags go before every key=value. 'platform=[b,c]' is one run and one Bonferroni family;
      -m platform=b,c is two runs, each its own family.

      Exit codes: 0 report written; 1 the job broke; 2 bad input; 3 fail_on met;
      4 report written, but some platform could not be evaluated.

      $APP_CONFIG_GROUPS
      Settings (docs/reference/settings.md explains each):

      $CONFIG
