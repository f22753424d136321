# One audit on a cluster of its own. Set the image, the bucket and the model, and put the storage
# credentials (AWS_ACCESS_KEY_ID and so on) in the Secret cpfe-ray-storage. For a gated model, put
# its token in the Secret cpfe-ray-hub.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: cpfe-audit
spec:
  entrypoint: >-
    python -m cpfe_ray.run cluster=autoscaling_gpu cluster.actors=4
    model=distilbert/distilbert-base-uncased-finetuned-sst-2-english
    reference=s3://my-bucket/reference.parquet 'platform=s3://my-bucket/platforms/*'
    output=s3://my-bucket/audits
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  activeDeadlineSeconds: 43200
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2 # Ray's default. KubeRay must be told, or it restarts the pods that Ray stops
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
