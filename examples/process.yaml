# Ray workers on this machine, for `roomfor autoscale`. The GPUs and the prices are pretend.
max_workers: 4
idle_timeout_minutes: 1
provider:
  type: process
  prices: {cpu2: 0.10, gpu1: 0.90}
  max_usd_per_hour: 2
available_node_types:
  cpu2:
    resources: {CPU: 2, memory: 2Gi}
  gpu1:
    resources: {CPU: 2, GPU: 1, memory: 2Gi}
    labels: {zone: a}
    max_workers: 2
