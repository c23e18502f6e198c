"""`arbiterctl`. It starts in milliseconds, so each command imports only what it needs."""
