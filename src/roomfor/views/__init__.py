"""Reports as JSON objects and as text."""
