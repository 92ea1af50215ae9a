"""Errors, settings, table schemas, readers and geodesy. Nothing here needs Spark."""
