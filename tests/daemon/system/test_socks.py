"""Models, `fetch` and MCP servers through a SOCKS proxy. The proxy sends every connection to the test's own server."""

import asyncio
import contextlib
import os
import ssl

import trustme

from arbiter_protocol.methods.mcp import ListServers, McpServer, ProvideServers
from tests.support.chat import Chat
from tests.support.script import call


async def pipe(reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(65536):
            writer.write(data)


async def socks_proxy(port, tls, hosts):
    """Serve SOCKS5 with a password, and add each host name to `hosts`. For port 443, it also ends the TLS."""

    async def serve(reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        await reader.readexactly(1), await counted()
        writer.write(b"\5\2")
        await reader.readexactly(1)
        assert (await counted(), await counted()) == (b"me", b"hunter2")
        writer.write(b"\1\0")
        # The client gives a name, and has not looked it up.
        assert await reader.readexactly(4) == b"\5\1\0\3"
        hosts.add((await counted()).decode())
        is_secure = int.from_bytes(await reader.readexactly(2)) == 443
        writer.write(b"\5\0\0\1" + bytes(6))
        with contextlib.suppress(OSError, asyncio.CancelledError):
            if is_secure:
                await writer.start_tls(tls)
            from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(pipe(reader, to_server), pipe(from_server, writer))

    return await asyncio.start_server(serve, "127.0.0.1")


async def test_every_client_goes_through_the_proxy_and_never_around_it(home, model, connect, monkeypatch):
    authority, tls, hosts = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), set()
    authority.issue_cert("model.invalid").configure_cert(tls)
    authority.cert_pem.write_to_path(home.path / "ca.pem")
    proxy = await socks_proxy(int(model.root.rpartition(":")[2]), tls, hosts)
    address = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("ALL_PROXY", f"socks://me:hunter2@{address}/")
    far = 'base_url = "https://model.invalid/v1"\nretries = 0\n'
    tables = f'[providers.far]\n{far}ca_file = "ca.pem"\n[providers.untrusted]\n{far}'
    home.configure(top="auto_title = false", tables=tables)
    home.start()
    chat = await Chat.open(await connect(), cwd=str(home.work), model="far/m")

    model.pages["/page"] = "the page"
    model.script(call("fetch", url="http://site.invalid/page"))
    assert (await chat.turn("hi", allow=["fetch"])).state == "complete"
    assert "the page" in model.requests[-1].last
    await chat.call(ProvideServers, {"far": McpServer(url="http://mcp.invalid/mcp")})
    await chat.call(ListServers)
    assert hosts == {"model.invalid", "site.invalid", "mcp.invalid"} and "/mcp" in model.asked
    assert "`ca_file`" in (await chat.turn("hi", model="untrusted/m")).error

    proxy.close()
    error = (await chat.turn("hi", model="untrusted/m")).error
    assert f"socks5://{address}" in error and "`no_proxy`" in error and "hunter2" not in error
