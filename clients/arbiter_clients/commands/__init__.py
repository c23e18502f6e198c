"""Slash commands, shared by the terminal and by editors."""
