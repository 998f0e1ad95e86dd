"""Connections to outside systems, for sources that read and for the scaler that writes."""
