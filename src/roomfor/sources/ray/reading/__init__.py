"""The GCS's replies, decoded: cluster state, task and actor records, and Ray's version."""
