"""Gets a page from one approved host."""

import asyncio
import ipaddress
import os
import re
import urllib.request

import aiohttp
from html2text import HTML2Text
from yarl import URL

from arbiter_protocol import __version__
from arbiter_protocol.limits import MIB
from arbiterd.tools.base import Scope, ToolError

PAGE_BYTES = 5 * MIB
_SECONDS = 60
_REDIRECTS = 10
_HEADERS = {"User-Agent": f"Arbiter/{__version__}", "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8"}


def address(text: str) -> URL:
    try:
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host and url.port and "@" not in url.raw_authority:
            return url.with_fragment(None)
    except ValueError:
        pass
    raise ToolError("`url` must be a whole http or https address, with no user name or password.")


def is_local(url: URL) -> bool:
    """As far as the address itself tells."""
    try:
        return not ipaddress.ip_address(url.host or "").is_global
    except ValueError:
        return bool(re.search(r"^[^.]*\.?$|\.(localhost|local|internal|\d+|0x\w+)\.?$", url.host or ""))


async def get(url: URL, scope: Scope) -> str:
    seconds = min(_SECONDS, scope.host.config.settings.tools.timeout_seconds)
    try:
        async with asyncio.timeout(seconds), aiohttp.ClientSession(headers=_HEADERS) as session:
            for _ in range(_REDIRECTS + 1):
                async with session.get(url, allow_redirects=False, proxy=_proxy(url, scope)) as response:
                    if response.status not in (301, 302, 303, 307, 308) or "Location" not in response.headers:
                        return await _text(response)
                    url = _redirected(url, response.headers["Location"])
    except TimeoutError:
        raise ToolError(f"{url} was not fetched within {seconds:g} s.") from None
    except (aiohttp.ClientError, ValueError, LookupError) as error:
        raise ToolError(f"{url} could not be fetched: {error}") from None
    raise ToolError(f"It redirects more than {_REDIRECTS} times.")


def _redirected(url: URL, location: str) -> URL:
    target = url.join(URL(location))
    same_host = target.raw_host == url.raw_host and "@" not in target.raw_authority
    was, now = (url.scheme, url.port), (target.scheme, target.port)
    if not same_host or (was != now and (was, now) != (("http", 80), ("https", 443))):
        raise ToolError(f"It redirects to {target}, which was not approved. Fetch that if you need it.")
    return target


def _proxy(url: URL, scope: Scope) -> str | None:
    variables = {name.lower(): value for name, value in (scope.environment or os.environ).items()}
    exempt = {"no": variables.get("no_proxy", "")}
    if is_local(url) or urllib.request.proxy_bypass_environment(url.host, exempt):  # type: ignore[attr-defined]
        return None
    return variables.get(f"{url.scheme}_proxy") or None


async def _text(response: aiohttp.ClientResponse) -> str:
    body = bytearray()
    while len(body) <= PAGE_BYTES and (more := await response.content.read(MIB)):
        body += more
    if b"\0" in body[:8192] or body.startswith(b"%PDF"):
        raise ToolError(f"It is {response.content_type}, not text.")
    text = body[:PAGE_BYTES].decode(response.charset or "utf-8-sig", "replace")
    if "html" in response.content_type:
        text = await asyncio.to_thread(_readable, text, str(response.url))
    if response.status >= 400:
        raise ToolError(f"The server answered {response.status} {response.reason}.\n{text[:2000]}".rstrip())
    return text + f"\n[Cut off at {PAGE_BYTES // MIB} MiB.]" * (len(body) > PAGE_BYTES)


def _readable(html: str, url: str) -> str:
    converter = HTML2Text(baseurl=url, bodywidth=0)
    converter.images_to_alt = converter.unicode_snob = converter.backquote_code_style = True
    return converter.handle(html).strip()
