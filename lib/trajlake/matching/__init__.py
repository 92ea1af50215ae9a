"""Map matching: GPS fixes to the roads driven."""
