"""JSON-RPC on the Unix socket."""
