"""The one rule for whether work fits a node, and trial placement with it."""
