"""The memory graph, as a service of the daemon."""
