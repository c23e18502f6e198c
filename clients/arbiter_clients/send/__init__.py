"""`arbiter send`. It uses the blocking client, which starts in a third of the time of the async one."""
