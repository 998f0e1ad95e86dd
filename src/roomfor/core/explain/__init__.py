"""Why each piece of work is waiting, and what would start it, as far as that holds under any scheduler."""
