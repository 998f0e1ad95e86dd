"""Karpenter and the Cluster Autoscaler, which add nodes for pending pods."""
