# The filter as a KubeRay RayService (KubeRay 1.6 or newer). It expects:
#   - the image of cluster/Dockerfile, pushed where the cluster can pull it;
#   - a volume claim, rayrag-shared, with a detector folder at /detector;
#   - a secret, rayrag-keys, with RAYRAG_API_KEY. Without it the application does not start.
# Clients reach it at http://rayrag-serve-svc:8000. It speaks plain HTTP: end TLS at your ingress.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: rayrag
spec:
  serveConfigV2: |
    http_options: {host: 0.0.0.0, port: 8000}
    logging_config: {enable_access_log: false}
    applications:
      - name: rayrag
        import_path: rayrag.serving.application:build
        args:
          detector: /shared/detector
          gpus: 1
          threads: 4
          settings: [serve.replicas=2, reranker.model=cross-encoder/ms-marco-MiniLM-L6-v2]
  rayClusterConfig:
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
              envFrom: &keys
                - secretRef:
                    name: rayrag-keys
              env: &env
                - {name: HF_HOME, value: /shared/huggingface}
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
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
                envFrom: *keys
                env: *env
                resources:
                  requests: {cpu: "4", memory: 16Gi, nvidia.com/gpu: 1}
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: 1}
                volumeMounts: *mounts
            volumes: *volumes
