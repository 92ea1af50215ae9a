"""One declared Arrow schema per lake table."""
