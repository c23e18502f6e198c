"""Each feature through each interface, on a small home and a large one."""
