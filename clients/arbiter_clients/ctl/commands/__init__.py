"""One module for each command, named after it.

Its docstring is the help; `configure(parser)` adds its arguments; `run(arguments, target)` returns the exit code.
With `ON_HOST = True`, `--ssh HOST` runs the whole command there, for those that use the daemon's machine itself.
"""
