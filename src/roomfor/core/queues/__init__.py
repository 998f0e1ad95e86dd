"""What waits in each queue, and what it could still take."""
