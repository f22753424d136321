#!/bin/sh
# Watches one day's traffic for drift, and exits with 3 if some platform has drifted.
# docs/guide/nightly.md explains it. $TRAFFIC/<day>/ holds a file or a folder for each platform.
#
#   nightly.sh                                 yesterday's traffic
#   nightly.sh 2027-03-09 to_label=400         that day's, and draws rows to label from it
#   nightly.sh 2027-03-09 labels=filled.csv    that day's, judged on those labels
set -eu

: "${MODEL:=distilbert/distilbert-base-uncased-finetuned-sst-2-english}"
: "${REFERENCE:=s3://my-bucket/reference.parquet}"
: "${TRAFFIC:=s3://my-bucket/traffic}"
: "${OUTPUT:=s3://my-bucket/audits}"

case ${1:-=} in
    *=*) day=$(TZ=UTC+24 date +%F) ;; # yesterday in UTC, with any system's date
    *) day=$1 && shift ;;
esac

exec cpfe-ray "model='$MODEL'" "reference='$REFERENCE'" "platform='$TRAFFIC/$day/*'" \
    "output='$OUTPUT'" unlabelled=true name=production baseline=production fail_on=fail "$@"
