"""Work that waits, or that has a node and gets nowhere on it."""
