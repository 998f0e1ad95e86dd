"""`plan`, as an object and as text."""
