"""The built-in tools. Every module here is loaded, and lists its tools in `TOOLS`."""
