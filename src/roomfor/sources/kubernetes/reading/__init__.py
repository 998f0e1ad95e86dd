"""Getting the objects: listed and watched from an API server, or read from dumps."""
