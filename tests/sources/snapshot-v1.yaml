# Every field of format version 1. Later releases must read this file as it is.
version: 1
source: Ray at 127.0.0.1:6379
taken_at: 1700000000.0
nodes:
- {name: head, resources: {CPU: 2}, available: {CPU: 2}, head: true, id: aa, address: 127.0.0.1}
- name: w1
  resources: {CPU: 8, GPU: 2, memory: 1073741824}
  available: {CPU: 4, GPU: 0.5}
  type: gpu
  count: 2
  state: draining
  labels: {zone: a}
  taints: [{key: team, value: ml, effect: NoExecute}]
  idle_seconds: 3.0
  gpu_free: [0.5, 0.0]
  gpus_shared: true
  withdrawn: {GPU: 1}
  id: bb
  instance_id: i-1
  note: cordoned
  ready_in_seconds: [1.0, 2.0]
demands:
- name: train
  resources: {GPU: 1}
  count: 3
  selector: {zone: "in(a,b)"}
  fallbacks: [{zone: "!c"}]
  tolerations: [{key: team, value: ml, effect: NoExecute}]
  rules: [{description: port 80, label: zone, room: [[a, 0]], default: 1, levels: true, lasting: true}]
  kind: task
  state: held
  note: its arguments
  unmodelled: [volumes]
  ids: [cc]
  job: j1
  queue: ml
  quotas: [team]
  charge: {GPU: 2}
  group: g1
  bundle: 0
  parents: [dd]
  waiting_seconds: 60.0
  starts_per_second: [0.1, 0.2]
  passed_over: true
gangs:
- name: ring
  bundles: [{GPU: 1}]
  strategy: STRICT_SPREAD
  count: 2
  selector: {zone: a}
  bundle_selectors: [{rack: "7"}]
  occupied: [w1]
  kind: group
  unmodelled: [topology]
  ids: [ee]
  job: j1
  queue: ml
  waiting_seconds: 5.0
floor: [{name: request_resources(), resources: {CPU: 1}, count: 100}]
node_types:
- name: gpu
  resources: {CPU: 8, GPU: 2, memory: 1073741824}
  price: 1.5
  min_workers: 2
  max_workers: 4
  labels: {zone: a}
  taints: [{key: team}]
  priority: 1
  idle_timeout_minutes: 1.0
  step: 2
  unavailable: no capacity
  avoid: [{GPU: 2}]
  boot_seconds: [30.0, 60.0]
max_workers: 20
max_usd_per_hour: 50.0
idle_timeout_minutes: 2.0
autoscaler: roomfor
hidden_types: true
failures: [{type: gpu, reason: no capacity, count: 2, node: w0, age_seconds: 9.0}]
jobs: [{id: j1, name: nightly, kind: application, ids: [sub], user: u, queue: ml, running: 1, master_only: true, age_seconds: 70.0}]
holders:
- {name: parent, node: w1, resources: {GPU: 1}, kind: actor, count: 2, id: dd, ids: [p], job: j1, queue: ml, group: g1,
   parent: ff, blocked: true, age_seconds: 65.0}
reservations:
- {id: g1, slots: [{node: w1, resources: {GPU: 1}, unused: {}, bundle: 0}], name: pg, kind: container, job: j1, age_seconds: 66.0}
queues:
- {name: ml, parent: root, guarantee: {GPU: 0}, maximum: {GPU: 4}, used: {GPU: 1}, selectors: [{zone: a}], quotas: [team],
   pending_jobs: 1, pending_containers: 3}
quotas: [{name: team, limit: {GPU: 4}, kind: user_limit, used: {GPU: 1}, per_request: true, setting: factor}]
partial: true
warnings: [some nodes are hidden]
