"""Runs the daemon, and kills it at a chosen step: `killer.py ARMED PATTERN COUNT arbiterd`.

A step is the start of a program, a program that is left running, or a change to a file. Steps count once the file
ARMED exists, and the daemon dies just before the COUNTth that matches PATTERN.
"""

import itertools
import os
import re
import signal
import subprocess
import sys

from arbiterd.main import main

armed, pattern, count = sys.argv[1:4]
seen, start_program = itertools.count(1), subprocess.Popen.__init__


def step(text):
    if os.path.exists(armed) and re.search(pattern, text) and next(seen) == int(count):
        os.kill(os.getpid(), signal.SIGKILL)


def on_audit(event, arguments):
    if event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir"):
        step(f"{event} {arguments[0]}")


def start(process, words, **options):
    line = " ".join(map(str, words))
    if "config --list" in line:
        return start_program(process, words, **options)
    step(f"start {line}")
    start_program(process, words, **options)
    step(f"running {line}")


sys.addaudithook(on_audit)
subprocess.Popen.__init__ = start
sys.argv = sys.argv[4:]
main()
