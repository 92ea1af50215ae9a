"""trajlake."""
