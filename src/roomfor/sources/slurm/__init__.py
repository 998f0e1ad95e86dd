"""Slurm, from its commands, from slurmrestd, or from what either printed."""
