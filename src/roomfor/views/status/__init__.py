"""`status`, as an object and as text."""
