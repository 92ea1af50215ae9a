"""The HTML report and its figures, drawn from plain tables."""
