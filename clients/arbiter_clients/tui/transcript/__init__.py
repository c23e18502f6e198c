"""The transcript: a window on the history, laid out only where it is on screen."""
