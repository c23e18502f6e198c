"""`config.toml` and the environment variables. Each section of the file has a module here."""
