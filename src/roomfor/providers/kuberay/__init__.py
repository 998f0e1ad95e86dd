"""Workers as the pods of a RayCluster."""
