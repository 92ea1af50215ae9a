"""Toll layouts, cleaning, fusion into trips and the daily summaries."""
