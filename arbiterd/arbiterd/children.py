"""How the daemon starts one of its own modules as a child process."""

import site
import sys


def python(module: str) -> tuple[str, ...]:
    """The command that runs one of our modules, and imports nothing from the folder that it starts in."""
    own_site = [] if site.getusersitepackages() in sys.path else ["-s"]
    return sys.executable, "-P", *own_site, "-Wignore", "-m", module
