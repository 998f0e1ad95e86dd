# For each reason code, the cluster that docs/reason-examples.md explains. Text is a snapshot, and a list is arguments of `why`.
starting: |
  demands: [{name: train, resources: {GPU: 1}, state: starting, awaiting: [pulling its image]}]
crashing: |
  demands:
    - {name: train, resources: {GPU: 1}, state: starting,
       trouble: {reason: crashing, node: a, attempts: 3, detail: {code: killed_for_memory}, advice: [{code: ask_for_memory}]}}
setup_failing: |
  demands:
    - {name: train, resources: {GPU: 1}, state: starting,
       trouble: {reason: setup_failing, detail: {code: environment_failed, error: No matching distribution found for torhc},
                 advice: [{code: correct_environment}]}}
slow_setup: |
  demands:
    - {name: train, resources: {GPU: 1}, state: starting,
       trouble: {reason: slow_setup, node: a, detail: {code: slow_environment, parts: [pip]}}}
initializing: |
  demands:
    - {name: train, resources: {GPU: 1}, state: starting,
       trouble: {reason: initializing, node: a, calls_waiting: 4, detail: {code: slow_constructor}}}
store_full: |
  demands:
    - {name: train, resources: {GPU: 1}, state: starting,
       trouble: {reason: store_full, node: a, detail: {code: fetching_arguments}, advice: [{code: ease_the_store}]}}
held: |
  demands: [{name: train, resources: {GPU: 1}, state: held, awaiting: [{code: gate, gate: example.com/approval}]}]
no_pool: |
  scheduler: kubernetes
  kubernetes: {autoscaling: {autoscaler: Karpenter, new_nodes: [], pools: [{name: gpu, labels: {team: vision}}]}}
  demands: [{name: train, resources: {GPU: 1}, selector: {team: speech}}]
unknown_resource: |
  nodes: [{name: a, resources: {GPU: 4}}]
  demands: [{name: train, resources: {gpu: 1}}]
no_matching_node: |
  nodes: [{name: a, resources: {GPU: 4}, labels: {zone: east}}]
  demands: [{name: train, resources: {GPU: 1}, selector: {zone: west}}]
too_large: |
  nodes: [{name: a, resources: {GPU: 4}}]
  demands: [{name: train, resources: {GPU: 8}}]
too_few_nodes: |
  nodes: [{name: a, resources: {GPU: 4}}]
  gangs: [{name: train, strategy: STRICT_SPREAD, bundles: [{GPU: 1}, {GPU: 1}]}]
unhealthy: |
  nodes: [{name: a, resources: {GPU: 4}, state: unhealthy, note: disk full}]
  demands: [{name: train, resources: {GPU: 1}}]
unknown: |
  scheduler: kubernetes
  nodes: [{name: a, resources: {GPU: 4}}]
  demands: [{name: train, resources: {GPU: 1}, passed_over: true, note: "0/1 nodes are available: rejected by a plug-in"}]
quota: |
  nodes: [{name: a, resources: {GPU: 4}, available: {GPU: 2}}]
  queues: [{name: research, maximum: {GPU: 2}, used: {GPU: 2}}]
  demands: [{name: train, queue: research, resources: {GPU: 1}}]
queued: [sweep, --file, examples/slurm]
fits: |
  nodes: [{name: a, resources: {GPU: 4}}]
  demands: [{name: train, resources: {GPU: 1}}]
preempting: |
  scheduler: kubernetes
  nodes: [{name: a, resources: {GPU: 4}, available: {}}]
  holders: [{name: batch, kind: pod, node: a, resources: {GPU: 4}}]
  demands: [{name: train, resources: {GPU: 4}, priority: 100, kubernetes: {preempts: true}}]
launching: |
  nodes: [{name: a, resources: {GPU: 4}, state: starting, note: installing Ray}]
  demands: [{name: train, resources: {GPU: 1}}]
node_stuck: |
  scheduler: kubernetes
  kubernetes:
    autoscaling:
      autoscaler: Karpenter
      pools: [{name: gpu}]
      new_nodes: [{name: gpu-x7k2p, pool: gpu, node: a, stage: no_devices, stuck: true, age_seconds: 900}]
  nodes: [{name: a, resources: {GPU: 4}, state: unhealthy}]
  demands: [{name: train, passed_over: true, resources: {GPU: 1}}]
cloud_refused: |
  scheduler: kubernetes
  kubernetes:
    autoscaling:
      autoscaler: Karpenter
      pools: [{name: gpu, unavailable: InsufficientInstanceCapacity}]
      types: [{name: gpu-4, capacity: {GPU: 4}, allocatable: {GPU: 4}}]
  demands: [{name: train, resources: {GPU: 1}}]
pool_limit: [train, --file, examples/karpenter.yaml]
deadlock: |
  nodes: [{name: a, resources: {GPU: 1}, available: {}}]
  holders: [{name: sweep, node: a, resources: {GPU: 1}, ray: {blocked: true}}]
  demands: [{name: train, resources: {GPU: 1}, ray: {parents: [sweep]}}]
reserved: |
  nodes: [{name: a, resources: {GPU: 4}, available: {}}]
  reservations: [{id: ring, slots: [{node: a, resources: {GPU: 4}, unused: {GPU: 4}}]}]
  demands: [{name: train, resources: {GPU: 1}}]
fragmented: |
  nodes: [{name: a, resources: {GPU: 4}, available: {GPU: 3}}, {name: b, resources: {GPU: 4}, available: {GPU: 1}}]
  holders: [{name: notebook, node: a, resources: {GPU: 1}}]
  demands: [{name: train, resources: {GPU: 4}}]
full: |
  nodes: [{name: a, resources: {GPU: 4}, available: {}}]
  holders: [{name: pretrain, node: a, resources: {GPU: 4}}]
  demands: [{name: train, resources: {GPU: 1}}]
needs_node: |
  node_types: [{name: gpu4, resources: {GPU: 4}, price: 5.67}]
  demands: [{name: train, resources: {GPU: 1}}]
