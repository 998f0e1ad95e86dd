"""A YARN ResourceManager, live or from saved replies."""
