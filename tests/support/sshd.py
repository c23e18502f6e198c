"""An sshd on a loopback port, with keys and settings of its own."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess

import pytest

from tests.support.home import BIN
from tests.support.waiting import wait_until


@contextlib.contextmanager
def sshd(folder, home):
    """Yields a value for ARBITER_SSH with which the host `box` is this machine, on `home`."""
    server = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    if not (server and shutil.which("ssh")):
        pytest.skip("OpenSSH is not installed")
    if (
        os.getuid() == 0
    ):  # Root's sshd needs this empty folder, which is otherwise made as the system's starts.
        os.makedirs("/run/sshd", mode=0o755, exist_ok=True)
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        "PidFile none\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        f"SetEnv ARBITER_HOME={home.path} HOME={folder} BOX_KEY=theirs\n"
    )
    (folder / "ssh_config").write_text(
        f"Host box\nIdentityFile {folder}/user\nHost *\nHostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\n"
        f"IdentitiesOnly yes\nIdentityFile {folder}/host\nUserKnownHostsFile {folder}/known\n"
        "KexAlgorithms curve25519-sha256\n"
    )
    (folder / ".local").mkdir()
    (folder / ".local/bin").symlink_to(BIN)
    (folder / ".bashrc").write_text("printf 'Welcome!'\n")
    log = folder / "sshd.log"
    with subprocess.Popen([server, "-D", "-f", folder / "sshd_config", "-E", log]) as process:
        try:
            wait_until(lambda: log.exists() and "listening" in log.read_text(), log.read_text)
            yield f"ssh -F {folder}/ssh_config"
        finally:
            process.terminate()
