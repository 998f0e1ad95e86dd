"""What roomfor keeps on disk."""
