"""Whether Karpenter or the Cluster Autoscaler adds a node for a pod, and if not, why. Start at `growth.py`."""
