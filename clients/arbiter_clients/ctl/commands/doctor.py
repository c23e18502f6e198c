"""Check the installation, and give the fix for each fault.

Checks the settings, socket, versions, keys, model, sandbox, ripgrep and
database, and names any background work that is failing. It starts the daemon if
none runs, and asks the model's provider for its list of models, which costs
nothing. It changes no file of yours.

exit status:
  0  nothing failed, though there may be warnings
  1  a check failed
"""

import argparse

from arbiter_clients.connection.target import Target
from arbiter_clients.ctl.checks import examine
from arbiter_clients.ctl.output import add_json_flag, report

ON_HOST = True


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)


def run(arguments: argparse.Namespace, target: Target) -> int:
    findings = []
    for name, finding in examine(target):
        findings.append({"check": name, **finding._asdict()})
        if not arguments.json:
            text = finding.detail + (f"\nFix: {finding.fix}" if finding.fix else "")
            report(arguments, None, f"{finding.status:9}{name:11}" + text.replace("\n", "\n" + " " * 20))
    healthy = all(each["status"] != "failed" for each in findings)
    report(arguments, {"ok": healthy, "checks": findings}, "")
    return 0 if healthy else 1
