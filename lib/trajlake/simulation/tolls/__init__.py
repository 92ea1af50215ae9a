"""Toll networks and their traffic, with the faults of real gantries."""
