import asyncio

from tests.bench import corpus, seed
from tests.bench.screen import Screen
from tests.bench.script import Script
from tests.bench.wide import work
from tests.bench.wide.suite import interface

_PREFIX, _ESCAPE, _TOP, _BOTTOM = "\x17", "\x1b", "\x1b[1;5H", "\x1b[1;5F"


@interface
async def through_terminal(ours, step):
    """the terminal client, from the last key to the result on screen"""
    async with Screen.open(ours, ours.terminal(ours.ids["long"])) as screen:

        async def press(name, keys, word):
            await step(name, screen.after(keys, word))
            await asyncio.sleep(0.2)  # The rest of that frame must not count for the next step.

        async def enter(name, line, word):
            screen.type(line)
            await asyncio.sleep(0.2)
            await press(name, "\r", word)

        async def back():
            screen.type(_ESCAPE)
            await asyncio.sleep(0.3)

        async def resize():
            screen.resize(140, 45)
            await screen.shows(seed.LAST.last_word)

        await step("attach to the long thread", screen.shows(seed.LAST.last_word))
        await asyncio.sleep(0.5)
        await step("resize", resize())
        await enter("search", f"/chat search {corpus.COMMON_WORD}", "] · ")
        await back()
        await press("list of all conversations", f"{_PREFIX}o", "Conversations")
        await back()
        screen.type(f"{_PREFIX}t")
        await asyncio.sleep(0.2)
        await press("scroll to the top", _TOP, seed.FIRST_WORD)
        await press("scroll to the end", _BOTTOM, seed.LAST.last_word)
        await press("show the sidebar", f"{_PREFIX}t", "New conversation")
        await enter("compact the long thread", "/compact", "summarised")
        await enter("switch", f"/chat switch {ours.ids['usual']}", Script(seed=1).last_word)
        for name, script in work.TURNS.items():
            await enter(name, script.prompt.replace("\n", " "), script.last_word)
        await press("1 MB paste", f"\x1b[200~{work.PASTE}\x1b[201~Ж", "Ж")
        await press("send that paste", "\r", work.PASTED.last_word)
