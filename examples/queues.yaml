# Two queues that share three nodes, for `roomfor queues --file`. One has borrowed the other's GPUs.
nodes:
  - {name: worker, count: 3, resources: {CPU: 16, GPU: 4}, available: {CPU: 10}}
queues:
  - {name: root}
  - {name: root.research, parent: root, guarantee: {CPU: 24, GPU: 6}}
  - {name: root.ads, parent: root, guarantee: {CPU: 24, GPU: 6}, used: {CPU: 18, GPU: 12}}
demands:
  - {name: train, queue: root.research, resources: {CPU: 2, GPU: 1}, count: 4}
