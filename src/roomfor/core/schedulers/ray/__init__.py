"""Ray's scheduler, under which running work can wait for work that it has submitted."""
