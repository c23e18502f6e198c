"""Clients of the Arbiter daemon. `arbiter_clients.client` is the library for your own."""
