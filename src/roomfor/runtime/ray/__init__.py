"""What the scaler asks of Ray and tells it."""
