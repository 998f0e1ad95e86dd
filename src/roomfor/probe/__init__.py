"""What this machine or container really has and uses."""
