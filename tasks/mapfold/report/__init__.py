"""A version as one HTML page."""
