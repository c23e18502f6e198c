"""One module for each command, named after it.

Its docstring is the help; `configure(parser)` adds its arguments; `run(arguments, target)` returns the exit code.
"""
