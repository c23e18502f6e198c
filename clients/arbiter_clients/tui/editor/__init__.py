"""The input: multi-line editing, history and completion."""
