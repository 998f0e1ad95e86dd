# A pool of Karpenter's at its limit, cut down from: kubectl get nodes,pods,nodepools,nodeclaims -A -o yaml
apiVersion: v1
items:
- apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata: {name: gpu}
  spec:
    limits: {nvidia.com/gpu: 4}
  status:
    resources: {cpu: 48, nvidia.com/gpu: 4, nodes: 1}
- apiVersion: karpenter.sh/v1
  kind: NodeClaim
  metadata:
    name: gpu-x7k2p
    labels: {karpenter.sh/nodepool: gpu, node.kubernetes.io/instance-type: gpu-4}
  status:
    nodeName: gpu-x7k2p
    capacity: {cpu: 48, nvidia.com/gpu: 4}
    allocatable: {cpu: 47, nvidia.com/gpu: 4}
    conditions: [{type: Initialized, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-x7k2p
    labels: {karpenter.sh/nodepool: gpu, node.kubernetes.io/instance-type: gpu-4}
  status:
    allocatable: {cpu: 47, nvidia.com/gpu: 4}
- apiVersion: v1
  kind: Pod
  metadata: {name: pretrain, namespace: lab}
  spec:
    nodeName: gpu-x7k2p
    containers: [{name: main, resources: {requests: {nvidia.com/gpu: 4}}}]
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata: {name: train, namespace: lab}
  spec:
    containers: [{name: main, resources: {requests: {nvidia.com/gpu: 2}}}]
kind: List
