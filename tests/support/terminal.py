"""A program in a tmux server of its own."""

import os
import shlex
import subprocess

from tests.support.home import BIN
from tests.support.waiting import wait_until


class Terminal:
    def __init__(self, command, cwd, width=120, height=40):
        self._name = f"arbiter-test-{os.urandom(6).hex()}"
        line = f"PATH={shlex.quote(str(BIN))}:$PATH; {command}; echo exited with $?; exec cat"
        size = ("-x", str(width), "-y", str(height))
        self.tmux("-f", "/dev/null", "-u", "new-session", "-d", *size, "-c", str(cwd), "sh", "-c", line)

    def tmux(self, *arguments, stdin=None):
        environment = {name: value for name, value in os.environ.items() if name != "TMUX"} | {
            "LANG": "C.UTF-8"
        }
        command = ["tmux", "-L", self._name, *arguments]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, env=environment).stdout

    def keys(self, *names):
        self.tmux("send-keys", *names)

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def enter(self, text):
        self.type(text)
        self.keys("Enter")

    def paste(self, text):
        self.tmux("load-buffer", "-", stdin=text)
        self.tmux("paste-buffer", "-p")

    def resize(self, width, height):
        self.tmux("resize-window", "-x", str(width), "-y", str(height))

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def wait_for(self, text, **options):
        return wait_until(lambda: text in (screen := self.screen()) and screen, self.screen, **options)

    def wait_gone(self, text):
        wait_until(lambda: text not in self.screen(), self.screen)

    def close(self):
        """As when its window is closed: the program gets SIGHUP."""
        shell = self.tmux("display", "-p", "#{pane_pid}").strip()
        self.tmux("kill-server")
        # Or a client that is still saving sees the test's daemon die, and starts another.
        listing = ["ps", "-o", "stat=", "-s", shell]
        wait_until(
            lambda: (
                not shell or all(each[0] == "Z" for each in subprocess.getoutput(shlex.join(listing)).split())
            )
        )
