"""`arbiter acp`: the Agent Client Protocol, bridged to the daemon."""
