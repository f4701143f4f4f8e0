# A KubeRay job. Set the image to where you pushed cluster/Dockerfile's, and the two URIs.
# The secret holds the usual AWS variables; leave it out where pods have a role.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: vidray
spec:
  entrypoint: python /opt/vidray/jobs/materialize.py s3://bucket/videos --output s3://bucket/dataset --device gpu
  shutdownAfterJobFinishes: true
  backoffLimit: 3 # a retry resumes the job
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          containers:
            - name: head
              image: vidray:1.3.0
              envFrom:
                - secretRef: {name: vidray-aws, optional: true}
              resources:
                requests: {cpu: "4", memory: 16Gi, ephemeral-storage: 40Gi}
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: vidray:1.3.0
                resources:
                  requests: {cpu: "14", memory: 32Gi, ephemeral-storage: 80Gi, nvidia.com/gpu: 1}
                  limits: {cpu: "14", memory: 32Gi, nvidia.com/gpu: 1}
