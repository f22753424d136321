# A plain CronJob that submits the audit to a standing RayCluster, here called cpfe, which runs the
# image from jobs/Dockerfile and has the storage credentials. For a gated model, its head needs
# HF_TOKEN, as in rayjob.yaml.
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
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: submit
              image: registry.example.com/cpfe-ray:0.2.0
              env:
                - { name: RAY_API_SERVER_ADDRESS, value: "http://cpfe-head-svc:8265" }
                - { name: RAY_AUTH_MODE, value: token }
                - name: RAY_AUTH_TOKEN
                  valueFrom:
                    secretKeyRef: { name: cpfe, key: auth_token }
              command:
                - ray
                - job
                - submit
                - --
                - python
                - -m
                - cpfe_ray.run
                - cluster=autoscaling_gpu
                - model=distilbert/distilbert-base-uncased-finetuned-sst-2-english
                - reference=s3://my-bucket/reference.parquet
                - platform=s3://my-bucket/platforms/*
                - output=s3://my-bucket/audits
                - fail_on=fail
