"""The words for what is found on Kueue."""

PHRASES = {
    "no_workload": "Kueue, which holds it in the LocalQueue {queue}, but has made no Workload for it. Check that "
    "Kueue runs, and that it manages a {kind}",
    "workload_not_read": "Kueue, which holds it in the LocalQueue {queue}. Its Workload was not read, so roomfor "
    "cannot tell why",
    "being_evicted": 'its pods to end, since it has been evicted[ ({cause})][. Kueue says: "{said}"]',
    "admission_check": "{name} ({state}[: {message}])",
    "admission_checks": "the admission check {checks}. It has its quota",
    "quota_reserved": "Kueue to admit it. It has its quota",
    "back_off": "the end of its back-off[, at {until} UTC], after eviction number {number} ({cause})[. Kueue says: "
    '"{said}"]',
    "kueue_refuses": 'Kueue, which says: "{said}"',
    "queues_not_read": 'Kueue to admit it. No {kinds:or} were read, so roomfor cannot tell why[. Kueue says: "{said}"]',
    "flavor_missing": "ClusterQueue {queue} is inactive: its ResourceFlavor {flavor} does not exist",
    "inactive": 'ClusterQueue {queue} is inactive[: "{said}"]',
    "cluster_queue_missing": "LocalQueue {queue} leads to the ClusterQueue {target}, which does not exist",
    "cluster_queue_not_read": "LocalQueue {queue} leads to the ClusterQueue {target}, which was not read",
    "namespace_left_out": "the namespaceSelector of ClusterQueue {queue} leaves out the namespace {namespace}",
    "match_namespace": "let the namespaceSelector of ClusterQueue {queue} match {namespace}",
    "stopped": "{kind} {queue} is stopped: its stopPolicy is {policy}",
    "clear_stop_policy": "set the stopPolicy of {kind} {queue} to None",
    "admission_gate": "the removal of its admission gate {gate}",
    "kueue_holds": 'Kueue to put it in its queue. It is kept out[ ({cause})][, and Kueue says: "{said}"]',
    "replacement_pods": "new pods to replace those that its group has lost. Kueue does not make them",
    "uncounted_in_topology": "whether this version of Kueue counts resources that have no quota when it chooses nodes",
    "shared_topology": "whether jobs of another cohort take the nodes that it frees",
    "flavor_matching": "how this version of Kueue matches a selector with flavors that set different labels",
    "converted": "how Kueue is configured to derive {resources} from other resources",
    "no_topology": "has no topology",
    "topology_only": "is only for pods that ask for a topology",
    "no_such_level": "has no topology level {level}",
    "fair_sharing": "fair sharing by the past usage of LocalQueues",
    "unseen_workloads": "the Workloads that cannot be seen",
    "topology": "topology-aware placement[ {case}]",
    "in_slices": "in slices or groups of pod sets",
    "topology_not_seen": "on a Topology, nodes or pods that were not read",
}
