# A Kubernetes CronJob that watches yesterday's traffic for drift, as nightly.sh does. It submits to
# a standing RayCluster, here called cpfe, which runs the image from jobs/Dockerfile and has the
# storage credentials. For a gated model, its head needs HF_TOKEN, as in rayjob.yaml.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: cpfe-nightly
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 43800 # a little after the timeout below, which ends the Ray job itself
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: submit
              image: registry.example.com/cpfe-ray:0.4.0
              env:
                - { name: RAY_API_SERVER_ADDRESS, value: "http://cpfe-head-svc:8265" }
                - { name: RAY_AUTH_MODE, value: token }
                - name: RAY_AUTH_TOKEN
                  valueFrom:
                    secretKeyRef: { name: cpfe, key: auth_token }
              command:
                - sh
                - -ec
                # `ray job submit` also exits with 0 if the job is stopped, so its status decides.
                - |
                  id="$HOSTNAME"
                  day=$(TZ=UTC+24 date +%F)
                  for word; do shift; set -- "$@" "$(printf %s "$word" | sed "s/@DAY@/$day/")"; done
                  ray job submit --submission-id "$id" -- timeout --kill-after 60 43200 "$@"
                  ray job status "$id" | grep -F "Job '$id' succeeded"
                - submit
                - python
                - -m
                - cpfe_ray.run
                - cluster=autoscaling_gpu
                - model=distilbert/distilbert-base-uncased-finetuned-sst-2-english
                - reference=s3://my-bucket/reference.parquet
                - platform=s3://my-bucket/traffic/@DAY@/* # the script above puts the date in
                - output=s3://my-bucket/audits
                - unlabelled=true
                - name=production
                - baseline=production
                - fail_on=fail
