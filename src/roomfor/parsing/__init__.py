"""Requests, spans and times as people write them."""
