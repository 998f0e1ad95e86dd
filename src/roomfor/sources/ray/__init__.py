"""Ray as a source, read from its GCS without importing Ray."""
