"""Slurm: limits, priority order, backfill and reservations, in which time matters as much as room."""
