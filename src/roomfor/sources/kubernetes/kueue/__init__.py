"""Kueue: its queues, and the Workloads that wait in them or hold their quota."""
