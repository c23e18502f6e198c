"""One module for each format. `read(source)` yields threads with their records, as `neutral.Found`."""
