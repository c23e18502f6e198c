"""Scratchpads, the memory graph and its search index."""
