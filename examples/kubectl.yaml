# What `kubectl get nodes,pods,resourcequotas,jobs -A -o yaml` prints, cut down to what roomfor reads.
apiVersion: v1
kind: List
items:
- kind: Node
  metadata: {name: gpu-1}
  status:
    allocatable: {cpu: "64", memory: 480Gi, nvidia.com/gpu: "8", pods: "110"}
- kind: Node
  metadata: {name: gpu-2}
  status:
    allocatable: {cpu: "64", memory: 480Gi, nvidia.com/gpu: "8", pods: "110"}
- kind: Pod
  metadata: {name: notebook, namespace: research}
  spec:
    nodeName: gpu-1
    containers:
    - resources: {requests: {cpu: "4", nvidia.com/gpu: "1"}}
  status: {phase: Running}
- kind: Pod
  metadata: {name: embedder, namespace: search}
  spec:
    nodeName: gpu-2
    containers:
    - resources: {requests: {cpu: "8", nvidia.com/gpu: "2"}}
  status: {phase: Running}
- kind: Pod
  metadata: {name: train, namespace: research}
  spec:
    containers:
    - resources: {requests: {cpu: "32", nvidia.com/gpu: "8"}}
  status: {phase: Pending}
- kind: ResourceQuota
  metadata: {name: gpus, namespace: search}
  status:
    hard: {requests.nvidia.com/gpu: "2"}
    used: {requests.nvidia.com/gpu: "2"}
- kind: Job
  metadata: {name: reindex, namespace: search}
  spec:
    template:
      spec:
        containers:
        - resources: {limits: {nvidia.com/gpu: "1"}}
