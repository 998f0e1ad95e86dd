"""Use, estimates and look-ups: what is read off a snapshot without deciding anything."""
