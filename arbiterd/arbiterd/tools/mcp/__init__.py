"""Tools from Model Context Protocol servers. The SDK runs in `bridge`, a process of its own."""
