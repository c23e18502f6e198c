"""Drives each program through its own interface, with clients that are equally thin."""
