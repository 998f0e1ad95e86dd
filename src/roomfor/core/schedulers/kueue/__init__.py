"""Kueue, which admits whole Workloads to quota, in front of kube-scheduler."""
