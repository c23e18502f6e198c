from functools import partial

from tests.bench import corpus
from tests.bench.wide import work
from tests.bench.wide.suite import interface


@interface
async def through_cli(ours, step):
    """arbiter send and arbiterctl, as whole processes"""
    ctl, long = partial(ours.run, "arbiterctl"), ours.ids["long"]
    send = partial(ours.run, "arbiter", "send", "-c", ours.ids["usual"])
    await step("status", ctl("status"))
    await step("list", ctl("list"))
    assert await step("search", ctl("search", corpus.COMMON_WORD))
    for name, script in work.TURNS.items():
        assert script.reply in await step(name, send(script.prompt))
    assert work.PASTED.reply in await step("1 MB message", send(stdin=work.PASTE.encode()))
    await step("export the long thread", ctl("export", long, "--format", "session", "-o", "long.json"))
    await step("backup", ctl("backup", "backup.db"))
    await step("purge the long thread", ctl("call", "conversation.purge", f'{{"conversation_id": {long}}}'))
    await step("import it again at once", ctl("import", "long.json"))
