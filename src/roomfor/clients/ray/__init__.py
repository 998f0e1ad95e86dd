"""Ray's GCS, and Ray's processes on this machine."""
