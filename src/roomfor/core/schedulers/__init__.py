"""A folder for each scheduler, behind the protocol in `base`. The rest of the core names none of them."""
