# The fields that version 2 added, as that version wrote them. Later releases must read this file as it is.
version: 2
source: Kubernetes at https://127.0.0.1:6443
nodes: [{name: n1, resources: {GPU: 8}, available: {GPU: 2}, group: slice-1, price: 2.5, retired: true}]
demands:
- name: lab/pod
  resources: {GPU: 1}
  kind: pod
  owner: {kind: Deployment, name: lab/web, setting: replicas, wanted: 3, running: 1, least: 1}
  state: starting
  trouble: {reason: crashing, detail: it dies, node: n1, attempts: 2, calls_waiting: 1, advice: [read its log]}
  waits_for: [lab/train]
  stalled_seconds: 5.0
  failed_on: [gpu]
  preempts: true
  nominated: n1
  sidelined: true
  admitted_by: ClusterQueue team
  imminent: true
  rules:
  - {description: its spread, members: [lab/old], effect: fill, contenders: [lab/other], follows: [selector],
     eased_by: set a policy, eased_room: [[a, 1]]}
gangs:
- name: lab/train
  bundles: [{GPU: 4}]
  state: held
  note: insufficient unused quota
  priority: 5
  ticket:
    queue: lab/main
    pod_sets: [{resources: {GPU: 4}, count: 2, least: 1, selectors: [{zone: a}], tolerations: [{key: spot}]}]
    active: false
    evicted: preempted
unshown_demands: [{name: other/pod, resources: {GPU: 1}, preempts: true}]
unshown_gangs: [{name: other/job, bundles: [{GPU: 1}], ticket: {queue: other/main, pod_sets: [{resources: {GPU: 1}}]}}]
holders:
- {name: lab/old, node: n1, resources: {GPU: 6}, priority: 3, owner: {kind: Job, name: lab/old}, selector: {zone: a},
   tolerations: [{key: spot}], ends: false, comes_back: true, movable: true, stop_cost: that job fails, fixed: true,
   critical: true, leaving: true, stuck: true, budget: {name: lab/pdb, allowed: 1}, gone_at: 2}
reservations: [{id: r, slots: [], owner: {kind: experiment, name: tune}, stop_cost: that trial fails}]
queues:
- name: team
  kind: ClusterQueue
  closed: it is stopped
  opened_by: set its stopPolicy to None
  flavors:
  - {name: a100, nominal: {GPU: 8}, borrowing_limit: {GPU: 1}, lending_limit: {GPU: 2}, used: {GPU: 6}, group: 1,
     labels: {zone: a}, taints: [{key: spot}], tolerations: [{key: spot}], topology: true}
  policy:
    {strict: true, within: lower, reclaim: any, preempts_to_borrow: true, preempts_to_borrow_up_to: 7,
     next_flavor_before_borrowing: true, next_flavor_before_preempting: false, prefers_preempting: true,
     unmodelled: [fair sharing], checks: [provision]}
  admitted:
  - {name: Job lab/old, holds: [[a100, {GPU: 6}]], job: lab/old, priority: 3, age_seconds: 9.0, admitted_seconds: 8.0,
     leaving: true}
- name: lab
  kind: namespace
  maximum: {GPU: 8}
  quotas: [gpus]
  unlisted: true
  waiting_users: [{name: pending pod lab/pod, used: {GPU: 1}}]
  defaults: {requests: {CPU: 1}, limits: {CPU: 2}, least: {CPU: 0.5}, required: [CPU]}
quotas: [{name: gpus, limit: {GPU: 8}, kind: resource_quota, held_by: [{name: pod lab/old, used: {GPU: 6}}]}]
node_types: [{name: gpu, resources: {GPU: 8}, first_host: {head: 1}}]
aliases: [[nvidia.com/gpu, GPU]]
priority_classes: [{name: high, value: 100, preempts: false}]
lifetimes: [{resources: {GPU: 1}, seconds: [60.0]}]
consolidate: true
