"""YARN, whose queues round requests up and have limits for each partition of the nodes."""
