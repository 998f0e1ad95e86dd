"""Slurm's wording."""
