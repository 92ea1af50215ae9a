"""The Spark session, Delta tables, runs and locking."""
