"""Who goes first and who may: order, priority, quotas and queues."""
