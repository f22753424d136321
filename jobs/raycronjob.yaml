# Watches yesterday's traffic for drift, as nightly.sh does, on the cluster of rayjob.yaml.
# RayCronJob is alpha in KubeRay 1.7, and needs the operator's RayCronJob feature gate; without
# that, use cronjob.yaml.
apiVersion: ray.io/v1
kind: RayCronJob
metadata:
  name: cpfe-nightly
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  jobTemplate:
    entrypoint: >-
      python -m cpfe_ray.run cluster=autoscaling_gpu cluster.actors=4
      model=distilbert/distilbert-base-uncased-finetuned-sst-2-english
      reference=s3://my-bucket/reference.parquet
      "platform=s3://my-bucket/traffic/$(TZ=UTC+24 date +%F)/*"
      output=s3://my-bucket/audits unlabelled=true name=production baseline=production fail_on=fail
    shutdownAfterJobFinishes: true
    ttlSecondsAfterFinished: 300
    activeDeadlineSeconds: 43200
    rayClusterSpec:
      rayVersion: "2.61.0"
      enableInTreeAutoscaling: true
      autoscalerOptions:
        version: v2
      authOptions:
        mode: token
      headGroupSpec:
        rayStartParams:
          num-cpus: "0" # the head runs only the driver
          disable-usage-stats: "true"
        template:
          spec:
            containers:
              - name: head
                image: registry.example.com/cpfe-ray:0.4.0
                env:
                  - name: HF_TOKEN
                    valueFrom:
                      secretKeyRef: { name: cpfe-ray-hub, key: token, optional: true }
                envFrom:
                  - secretRef: { name: cpfe-ray-storage }
                resources:
                  limits: { cpu: "2", memory: 8Gi }
      workerGroupSpecs:
        # Reading and the bootstrap run here, and keep no GPU waiting.
        - groupName: cpu
          replicas: 1
          minReplicas: 1
          maxReplicas: 8
          template:
            spec:
              containers:
                - name: worker
                  image: registry.example.com/cpfe-ray:0.4.0
                  env:
                    - name: HF_TOKEN
                      valueFrom:
                        secretKeyRef: { name: cpfe-ray-hub, key: token, optional: true }
                  envFrom:
                    - secretRef: { name: cpfe-ray-storage }
                  resources:
                    limits: { cpu: "8", memory: 32Gi }
        - groupName: gpu
          labels: { cpfe-ray/only: model } # no other step starts these nodes, or keeps them up
          replicas: 0
          minReplicas: 0
          maxReplicas: 4
          template:
            spec:
              tolerations:
                - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
              containers:
                - name: worker
                  image: registry.example.com/cpfe-ray:0.4.0
                  env:
                    - name: HF_TOKEN
                      valueFrom:
                        secretKeyRef: { name: cpfe-ray-hub, key: token, optional: true }
                  envFrom:
                    - secretRef: { name: cpfe-ray-storage }
                  resources:
                    limits: { cpu: "4", memory: 16Gi, nvidia.com/gpu: "1" }
