"""Agents and their turns. Nothing here knows a socket or SQL."""
