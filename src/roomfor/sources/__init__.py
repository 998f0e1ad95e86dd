"""Readers that turn a live cluster or saved files into a snapshot."""
