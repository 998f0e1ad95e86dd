# Large nodes that stay for a while. Compare with simulate-small.yaml.
cluster_name: large
max_workers: 100
idle_timeout_minutes: 15
provider:
  type: process
  boot_seconds: 120
  prices: {cpu64: 3.072, gpu4: 5.672}
available_node_types:
  cpu64: {resources: {CPU: 64, memory: 256Gi}, max_workers: 100}
  gpu4: {resources: {CPU: 48, GPU: 4, memory: 192Gi}, max_workers: 100}
