"""All SQL. A job is a plain function of a connection, run on a database thread by `Store`."""
