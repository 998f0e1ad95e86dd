"""What a cluster has, why a job is waiting, and the cheapest nodes that would start it."""
