"""What a machine really has and uses, in words and as metrics."""
