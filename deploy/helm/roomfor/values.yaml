image:
  # No image is published: build the Dockerfile, and push it to your own registry.
  repository: roomfor
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

kubernetes:
  # Read nodes, pods and quotas across the cluster. Ignored under `autoscale`.
  watch: true
  # Let users in with their own Kubernetes tokens, each to the namespaces in which they may list pods.
  userTokens: false
  # Write each reason as an Event on the waiting pod or Job.
  writeEvents: false

ray:
  # A Ray head's GCS, HOST:PORT. With kubernetes.watch, tasks are explained down to their workers' pods.
  address: ""

autoscale:
  # The RayCluster, RayService or RayJob to scale, as text: --set-file autoscale.manifest=raycluster.yaml
  manifest: ""
  dryRun: false

# Under `autoscale`, one replica holds the Lease and the others stand by.
replicas: 1

# A Secret with the dashboard's token under the key `token`. Without one, a token is generated.
existingSecret: ""

# A volume for each replica's bill, history and journal. It outlives the release.
persistence:
  enabled: true # with false, they end with the pod
  storageClass: "" # the cluster's default
  size: 2Gi
# A PersistentVolumeClaim of your own in its place, for one replica.
existingClaim: ""

# A DaemonSet that measures each node's real use. It mounts the node's cgroups to read them, which only the
# `privileged` security standard allows.
agent:
  enabled: false
  existingSecret: "" # with the agents' token under the key `token`. Without one, a token is generated
  runtimeClassName: "" # such as nvidia, where that is not the default runtime
  nodeSelector: {}
  resources:
    requests: {cpu: 10m, memory: 48Mi}

# For the Prometheus Operator and Grafana's sidecar.
monitoring:
  serviceMonitor: false
  rules: false
  dashboard: false
  labels: {} # those by which your Prometheus selects them, such as release: kube-prometheus-stack

extraArgs: []
env: [] # such as RAY_AUTH_TOKEN, from a Secret
resources:
  requests: {cpu: 100m, memory: 256Mi}
podAnnotations: {}
nodeSelector: {}
tolerations: []
