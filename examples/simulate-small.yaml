# Small nodes that go soon. Compare with simulate-large.yaml.
cluster_name: small
max_workers: 100
idle_timeout_minutes: 2
provider:
  type: process
  boot_seconds: 120
  prices: {cpu8: 0.384, gpu1: 1.212}
available_node_types:
  cpu8: {resources: {CPU: 8, memory: 32Gi}, max_workers: 100}
  gpu1: {resources: {CPU: 8, GPU: 1, memory: 32Gi}, max_workers: 100}
