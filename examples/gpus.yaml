# Three models of GPU, cut down from: kubectl get nodes,pods,events -A -o yaml
apiVersion: v1
items:
- kind: Node
  metadata:
    name: h1
    labels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
  spec:
    taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
  status:
    allocatable: {cpu: 96, nvidia.com/gpu: 8}
- kind: Node
  metadata:
    name: a1
    labels: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-40GB}
  status:
    allocatable: {cpu: 96, nvidia.com/gpu: 8}
- kind: Node
  metadata:
    name: l1
    labels: {nvidia.com/gpu.product: NVIDIA-L4}
  status:
    allocatable: {cpu: 48, nvidia.com/gpu: 4}
- kind: Pod
  metadata: {name: notebook, namespace: vision}
  spec:
    nodeName: h1
    containers: [{name: main, resources: {requests: {nvidia.com/gpu: 2}}}]
  status: {phase: Running}
- kind: Pod
  metadata: {name: pretrain, namespace: speech}
  spec:
    nodeName: a1
    priority: 1000
    containers: [{name: main, resources: {requests: {nvidia.com/gpu: 8}}}]
  status: {phase: Running}
- kind: Pod
  metadata: {name: sweep, namespace: vision}
  spec:
    nodeSelector: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-40GB}
    containers: [{name: main, resources: {requests: {nvidia.com/gpu: 4}}}]
- kind: Event
  metadata: {name: finetune.1, namespace: vision}
  reason: Preempted
  message: Preempted by pod 6f1c2b1e on node a1
  involvedObject: {kind: Pod, name: finetune, namespace: vision}
  related: {kind: Pod, name: pretrain, namespace: speech}
kind: List
