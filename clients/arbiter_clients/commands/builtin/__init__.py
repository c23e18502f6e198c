"""Every module here is loaded, and declares its commands with `table.command`."""
