# The demo's cluster. The workers are real Ray nodes on this machine; their GPUs and prices are pretend.
cluster_name: demo
max_workers: 2
idle_timeout_minutes: 0.1
provider:
  type: process
  prices: {gpu2: 2.10, cpu4: 0.17}
  stop_workers_on_exit: true
available_node_types:
  gpu2: {resources: {CPU: 4, GPU: 2}, max_workers: 2}
  cpu4: {resources: {CPU: 4}, max_workers: 2}
