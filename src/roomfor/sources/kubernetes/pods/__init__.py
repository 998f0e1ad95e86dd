"""Pods: what each asks for, and whether it is demand or a holder."""
