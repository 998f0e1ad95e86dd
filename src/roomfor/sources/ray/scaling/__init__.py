"""What autoscalers and operators have left in the GCS."""
