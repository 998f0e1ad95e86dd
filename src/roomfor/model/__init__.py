"""The immutable picture of a cluster that every other package reads."""
