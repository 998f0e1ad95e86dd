"""Workers through Ray's own NodeProvider interface: fixed hosts, GCP, Azure, and providers that users wrote."""
