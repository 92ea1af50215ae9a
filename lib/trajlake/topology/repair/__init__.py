"""Trip repair: the most probable path behind each trip's reads, and its length."""
