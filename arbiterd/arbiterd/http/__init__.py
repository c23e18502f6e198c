"""The HTTP API: routes that map onto the methods of the socket. Imported only if it is switched on."""
