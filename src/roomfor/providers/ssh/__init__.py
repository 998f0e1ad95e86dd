"""Sets up a new machine over SSH, as `ray up` does, for every provider that has machines."""
