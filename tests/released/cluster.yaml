source: An example cluster
max_workers: 12
max_usd_per_hour: 60
node_types:
  - {name: gpu4, resources: {CPU: 48, GPU: 4, memory: 192Gi}, price: 5.672, max_workers: 8, labels: {zone: a}}
  - {name: cpu16, resources: {CPU: 16, memory: 64Gi}, price: 0.768}
nodes:
  - {name: head, resources: {CPU: 2, memory: 8Gi}, head: true}
  - {name: w1, type: gpu4, available: {CPU: 40, GPU: 3, memory: 160Gi}}
  - {name: w2, type: gpu4, available: {CPU: 32, GPU: 2, memory: 128Gi}}
  - {name: w3, type: gpu4, available: {CPU: 32, GPU: 2, memory: 128Gi}}
  - {name: w4, type: gpu4, available: {CPU: 16, GPU: 0.5, memory: 64Gi}}
  - {name: w5, type: gpu4, available: {CPU: 16, memory: 64Gi}}
  - {name: w6, type: gpu4, state: unhealthy, note: disk full}
  - {name: c1, type: cpu16, state: starting, note: installing Ray}
jobs:
  - {id: "02000000", name: embed, running: 2, queue: search, user: search-team}
  - {id: "03000000", name: llm, queue: research, user: research-team, age_seconds: 850}
holders:
  - {name: Embedder, kind: actor, node: w1, job: "02000000", queue: search, resources: {CPU: 8, GPU: 1, memory: 32Gi}}
  - {name: index, node: w2, job: "02000000", queue: search, count: 2, resources: {CPU: 8, GPU: 1, memory: 32Gi}}
queues: [{name: research, maximum: {GPU: 16}}, {name: search, used: {GPU: 3}, guarantee: {GPU: 4}}]
demands:
  - {name: train, kind: task, job: "03000000", queue: research, resources: {CPU: 4, GPU: 4}, waiting_seconds: 840}
  - {name: pretrain, kind: task, job: "03000000", queue: research, resources: {GPU: 8}, waiting_seconds: 300}
  - {name: evaluate, kind: task, count: 12, job: "02000000", queue: search, resources: {gpu: 1}, waiting_seconds: 45}
failures: [{type: gpu4, reason: InsufficientInstanceCapacity in us-east-1a, age_seconds: 400}]
