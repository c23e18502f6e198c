"""What the daemon and its clients agree on. Importing the package itself loads nothing."""

__version__ = "0.1.0"
