"""kube-scheduler: priorities, preemption, and remedies that survive any order of the pending pods."""
