"""Pure reasoning about a snapshot: no clock, no randomness, no I/O."""
