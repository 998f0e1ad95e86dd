"""Each scheduler's wording: its own causes and remedies, and the commands that carry remedies out."""
