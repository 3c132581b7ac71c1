# The paper's experiment as a KubeRay RayJob (KubeRay 1.6 or newer). It expects:
#   - the image of cluster/Dockerfile, pushed where the cluster can pull it;
#   - a ReadWriteMany volume claim, rayrag-shared, for the run and the downloads;
#   - a secret, rayrag-keys, with HF_TOKEN and OPENAI_API_KEY.
# The dashboard has no ingress: reach it with `kubectl port-forward`.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: rayrag-paper
spec:
  entrypoint: python -m rayrag run paper --out /shared/runs/paper
  # A retry starts a new cluster, and the run resumes from the volume.
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {}
      template:
        spec:
          securityContext: &security
            fsGroup: 1000
          containers:
            - name: head
              image: &image rayrag:latest
              envFrom:
                - secretRef:
                    name: rayrag-keys
              env: &env
                - {name: HF_HOME, value: /shared/huggingface}
                - {name: RAYRAG_CACHE, value: /shared/cache}
              resources:
                requests: {cpu: "8", memory: 32Gi}
                limits: {cpu: "8", memory: 32Gi}
              volumeMounts: &mounts
                - {name: shared, mountPath: /shared}
          volumes: &volumes
            - name: shared
              persistentVolumeClaim:
                claimName: rayrag-shared
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            securityContext: *security
            containers:
              - name: worker
                image: *image
                env: *env
                resources:
                  requests: {cpu: "32", memory: 192Gi, nvidia.com/gpu: 4}
                  limits: {cpu: "32", memory: 192Gi, nvidia.com/gpu: 4}
                volumeMounts: *mounts
            volumes: *volumes
