"""What limits a pod to some nodes besides its size: other pods, volumes and claimed devices."""
