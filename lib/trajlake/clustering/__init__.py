"""MAT-Tree: explainable clusters of trips by their aspects."""
