"""What Serve, Train, Tune and Data own, and what their settings mean for that work."""
