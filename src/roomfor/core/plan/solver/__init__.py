"""Bin packing on plain numbers."""
