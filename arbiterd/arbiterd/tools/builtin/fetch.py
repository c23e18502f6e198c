"""The fetch tool."""

from msgspec import Struct

from arbiterd.tools.base import Action, Ask, Scope, answering, tool


class Fetch(Struct):
    """Get an http or https address as readable text."""

    url: str


@tool("fetch", Fetch, family="fetch")
async def fetch(arguments: Fetch, scope: Scope) -> Action:
    from arbiterd.tools import web

    url = web.address(arguments.url)
    site = url.host_port_subcomponent or ""

    def covers(rule: str, pattern: str) -> bool:
        return rule == "fetch" and pattern.lower().rstrip("/") in ("", site, str(url.origin()))

    warning = "This address is on your own machine or network." if web.is_local(url) else None
    ask = Ask(f"Fetch from {site}", str(url), warning=warning, always=f"fetch:{site}", covers=covers)
    return answering(lambda: web.get(url, scope), ask)


TOOLS = (fetch,)
