"""Candidate links, their evidence and scores, the topology's history and trip repair."""
