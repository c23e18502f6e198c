"""The routes. Every module here is loaded."""
