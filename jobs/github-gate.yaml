# Fails a pull request whose model is worse than the one in production, on any platform.
# Copy it to .github/workflows/ in your model's repository, and edit `env`.
name: Model gate
on:
  pull_request:
  workflow_dispatch:
permissions:
  contents: read
env:
  CPFE_RAY: git+https://git.example.com/cpfe_ray # where pip finds your copy
  BASELINE: my-org/classifier@production # each is any value of `model`
  CANDIDATE: models/candidate
  REFERENCE: data/reviews.csv
  PLATFORMS: data/*.csv
  FAIL_ON: fail # `inconclusive` also stops a model that is not shown to be as good
jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      HF_TOKEN: ${{ secrets.HF_TOKEN }} # for a private model
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        run: pip install "cpfe_ray[nlp] @ $CPFE_RAY"
      - name: Audit both models on the same rows
        run: |
          audit() {
            python -m cpfe_ray.run "reference='$REFERENCE'" "platform='$PLATFORMS'" cluster=in_process "$@"
          }
          audit "model='$BASELINE'" name=production output=audits/baseline
          audit "model='$CANDIDATE'" name=candidate output=audits/candidate \
            "baseline=$(echo audits/baseline/runs/*)" 'gates=[regression]' "fail_on=$FAIL_ON"
      - name: Write the summary
        if: ${{ !cancelled() && hashFiles('audits/candidate/runs/*/report.md') != '' }}
        run: cat audits/candidate/runs/*/report.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: report
          path: audits/candidate/runs/*/report.html
