"""`queues`, as an object and as text."""
