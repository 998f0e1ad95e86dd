"""The controllers that own pods: Jobs, Deployments, StatefulSets and operators."""
