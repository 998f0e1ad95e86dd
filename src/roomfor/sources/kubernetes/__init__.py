"""Kubernetes, live or from `kubectl get` output, reduced to the model."""
