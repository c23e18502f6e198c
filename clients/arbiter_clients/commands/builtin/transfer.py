"""Commands that bring history in and take it out."""

from arbiter_clients.commands.surface import Surface


async def offer_local_history(surface: Surface) -> None:
    """Ask, once, whether to import the `.conversation_history.json` in the current folder."""
