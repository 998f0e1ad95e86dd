"""The control loop and everything in it that touches the world."""
