"""Replays a workload against a config, in virtual time."""
