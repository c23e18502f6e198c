"""Live conversations: their state, subscribers and the way to disk."""
