defaults:
  - suite: demo # set aside when reference or platform names data of your own
  - cluster: auto
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# Null means the suite's value, or else the default. docs/configuration.md has every key.
reference: null
platform: null
model: null
name: null # the model's, in reports and the index
baseline: null # an earlier run's name or folder
head: null
positive: null # of two classes, the one to find
classes: null
label_map: null
slices: null
unlabelled: null
as_given: null # kinds of doubtful input to evaluate all the same
to_label: 0
labels: null
columns:
  text: null
  text_pair: null
  label: null
  platform: null
  id: null
  weight: null
  group: null
  prob: null
  logit: null
read:
  format: null
  separator: null
  quote: null
  escape: null
  names: null
  encoding: null
  sheet: null

output: reports
cache: null
fail_on: never
dry_run: false
rows: true
examples: 0

n_boot: 2000
n_bins: 10
alpha: 0.05
seed: 0
threshold: null

gates: null # discrimination, calibration and equity; with a baseline, regression too
delta_auc_pct_max: 30.0
auc_min: 0.55 # null turns it off
adjusted_f1_drop_max: 0.10 # null turns it off
f1_drop_max: null
recall_min: null
precision_min: null
ece_max: 0.10
disparate_impact_min: 0.80
equity_on: adjusted
tpr_gap_max: null
jaccard_min: null # 0.20, as information; any value makes attribution a gate
regression_margin: 0.02

attribution:
  enabled: true
  top_k: 10
  max_texts: 1000
  aggregation: excess
inference:
  precision: float32
  max_length: null
  trust_remote_code: false
  batch_tokens: null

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

        python -m cpfe_ray.run                                  the bundled demo
        python -m cpfe_ray.run suite=demo_scores                the same, with no model
        python -m cpfe_ray.run model=ID reference=a.csv 'platform=[b.csv,c.csv]'
        python -m cpfe_ray.run reference=preds/a.csv 'platform=preds/*.csv' dry_run=true
        python -m cpfe_ray.run model=ID reference=a.csv platform=unlabelled.csv to_label=600
        python -m cpfe_ray.run --config-dir mine suite=weekly   mine/suite/weekly.yaml
        python -m cpfe_ray.run -m model=OLD,NEW baseline=OLD reference=a.csv platform=b.csv

      Flags go before every key=value. 'platform=[b,c]' is one run and one Bonferroni family;
      -m platform=b,c is two runs, each its own family.

      Exit codes: 0 report written; 1 the job broke; 2 bad input; 3 fail_on met;
      4 report written, but some platform could not be evaluated.

      $APP_CONFIG_GROUPS
      Settings (docs/configuration.md explains each):

      $CONFIG
