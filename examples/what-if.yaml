# A snapshot typed by hand, for `roomfor plan --file`.
max_workers: 12
node_types:
  - {name: cpu8, resources: {CPU: 8, memory: 32Gi}, price: 0.384}
  - {name: cpu32, resources: {CPU: 32, memory: 128Gi}, price: 1.536}
  - {name: gpu1, resources: {CPU: 8, GPU: 1, memory: 32Gi}, price: 1.212}
  - {name: gpu4, resources: {CPU: 48, GPU: 4, memory: 192Gi}, price: 5.672}
  - {name: gpu8, resources: {CPU: 192, GPU: 8, memory: 768Gi}, price: 16.288}
  - {name: tiny, resources: {CPU: 1, memory: 2Gi}, price: 0.04}
nodes:
  - {name: head, head: true, resources: {memory: 8Gi}}
  - {name: w1, type: cpu8, available: {CPU: 2, memory: 8Gi}}
  - {name: w2, type: tiny, idle_seconds: 600}
demands:
  - {name: train, resources: {CPU: 16, GPU: 4, memory: 64Gi}}
  - {name: tune, resources: {CPU: 4, GPU: 0.5, memory: 8Gi}, count: 6}
  - {name: prepare, resources: {CPU: 2, memory: 8Gi}, count: 49}
  - {name: giant, resources: {GPU: 16}}
