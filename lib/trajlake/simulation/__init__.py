"""Toll traffic and GPS trips with known truth."""
