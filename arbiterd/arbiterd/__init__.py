"""The Arbiter daemon."""
