"""Another client, which pings every 2 ms from its own process, so that the harness's work is not counted."""

import asyncio
import contextlib
import json
import select
import socket
import sys
import time


@contextlib.asynccontextmanager
async def pinging(path):
    """Gives a function that returns the milliseconds of each ping since it was last called."""
    pipe = asyncio.subprocess.PIPE
    command = (sys.executable, "-m", __name__, path)
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, limit=2**26)

    async def take():
        process.stdin.write(b"\n")
        return json.loads(await process.stdout.readline())

    try:
        await take()
        yield take
    finally:
        process.stdin.close()
        await process.wait()


def _ping(path):
    connection, samples = socket.socket(socket.AF_UNIX), []
    connection.connect(path)
    while True:
        asked = select.select([sys.stdin], [], [], 0.002)[0]
        began = time.monotonic()
        connection.sendall(b'{"jsonrpc":"2.0","method":"daemon.ping","id":1}\n')
        assert b'"result"' in connection.recv(4096)
        samples.append((time.monotonic() - began) * 1000)
        if asked:
            if not sys.stdin.readline():
                return
            print(json.dumps(samples), flush=True)
            samples = []


if __name__ == "__main__":
    _ping(sys.argv[1])
