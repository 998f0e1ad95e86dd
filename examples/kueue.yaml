# Two teams share a cohort. vision has borrowed most of speech's GPUs, and speech now wants some back.
kind: List
items:
  - {kind: Node, metadata: {name: gpu-1}, status: {allocatable: {cpu: 64, nvidia.com/gpu: 8, pods: 110}}}
  - {kind: Node, metadata: {name: gpu-2}, status: {allocatable: {cpu: 64, nvidia.com/gpu: 8, pods: 110}}}
  - {kind: ResourceFlavor, metadata: {name: a100}}
  - kind: ClusterQueue
    metadata: {name: speech}
    spec:
      cohortName: lab
      namespaceSelector: {}
      resourceGroups:
        - flavors: [{name: a100, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}]
  - {kind: LocalQueue, metadata: {name: main, namespace: speech}, spec: {clusterQueue: speech}}
  - kind: ClusterQueue
    metadata: {name: vision}
    spec:
      cohortName: lab
      namespaceSelector: {}
      resourceGroups:
        - flavors: [{name: a100, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}]
  - {kind: LocalQueue, metadata: {name: main, namespace: vision}, spec: {clusterQueue: vision}}
  - kind: Workload
    metadata: {name: job-pretrain, namespace: vision, ownerReferences: [{kind: Job, name: pretrain}]}
    spec:
      queueName: main
      podSets: [{template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 8}}}]}}}]
    status:
      conditions: [{type: QuotaReserved, status: "True"}, {type: Admitted, status: "True"}]
      admission:
        clusterQueue: vision
        podSetAssignments: [{flavors: {nvidia.com/gpu: a100}, resourceUsage: {nvidia.com/gpu: 8}}]
  - kind: Pod
    metadata: {name: pretrain-0, namespace: vision, ownerReferences: [{kind: Job, name: pretrain}]}
    spec: {nodeName: gpu-1, containers: [{resources: {limits: {nvidia.com/gpu: 8}}}]}
    status: {phase: Running}
  - kind: Workload
    metadata: {name: job-sweep, namespace: vision, ownerReferences: [{kind: Job, name: sweep}]}
    spec:
      queueName: main
      podSets: [{template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 6}}}]}}}]
    status:
      conditions: [{type: QuotaReserved, status: "True"}, {type: Admitted, status: "True"}]
      admission:
        clusterQueue: vision
        podSetAssignments: [{flavors: {nvidia.com/gpu: a100}, resourceUsage: {nvidia.com/gpu: 6}}]
  - kind: Pod
    metadata: {name: sweep-0, namespace: vision, ownerReferences: [{kind: Job, name: sweep}]}
    spec: {nodeName: gpu-2, containers: [{resources: {limits: {nvidia.com/gpu: 6}}}]}
    status: {phase: Running}
  - kind: Workload
    metadata: {name: job-asr, namespace: speech, ownerReferences: [{kind: Job, name: asr}]}
    spec:
      queueName: main
      podSets: [{template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 4}}}]}}}]
