"""Road networks: loading, the directed graph, its spatial index and routing."""
