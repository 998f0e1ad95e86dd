"""The autoscaler's configuration."""
