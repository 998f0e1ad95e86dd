"""A guided run on a real, private Ray cluster."""
