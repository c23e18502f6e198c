import random

from arbiter_clients.tui.diffs import drawing
from arbiter_protocol.methods.diffs import GetDiff, ListComments, RevertFile
from tests.support.chat import Chat
from tests.support.file_turns import run_turn
from tests.support.git import commit_all, needs_git, sh

pytestmark = needs_git


async def open_after(attach, model, *commands, **size):
    """Run a turn for each command, and open the diff."""
    tui = await attach(**size)
    chat = await Chat.open(tui.client, tui.pane.conversation_id)
    for command in commands:
        await run_turn(command, chat=chat, model=model)
    await tui.press("Ctrl-w d")
    return tui, chat


async def test_comments_outlast_the_terminal_follow_their_lines_and_are_sent(attach, home, model):
    commit_all(home.work, {"a.py": "one\ntwo\nthree\n"})
    tui, chat = await open_after(attach, model, "sed -i s/two/2/ a.py; echo new > b.txt", width=80, height=24)
    await tui.sees("All changes", "2 files", "M a.py", "A b.txt", " 2 -two", " 2 +2")
    await tui.press("j j c")
    await tui.sees("Move to a line of a file")
    await tui.press("] v j c")
    await tui.enter("Spell it")
    await tui.press("n c")
    await tui.enter("Never mind")
    await tui.press("x c")
    await tui.type("Half typ")
    await tui.sees("Comment on b.txt:1", "┃ Spell it", "2 unsent")
    await tui.app.close()

    tui = await attach(chat.id)
    await tui.enter("/diff")
    await tui.sees("┃ Spell it", "┃ Half typ", "2 unsent")
    await tui.press("m m c")
    await tui.enter("ed")
    await run_turn("sed -i '1i first' a.py; rm b.txt", chat=await Chat.open(tui.client, chat.id), model=model)
    await tui.press("Home")
    await tui.sees("+first", "On b.txt:1, which is not in this diff")
    assert tui.place_of("┃ Spell it")[1] == tui.place_of(" 3 +2")[1] + 1
    await tui.press("q")
    await tui.sees("2 comments are not sent yet")
    await tui.press("Ctrl-w d s")
    await tui.until(lambda: "Please address" in model.requests[-1].last)
    assert model.requests[-1].last.endswith(
        "a.py:2\n```diff\n-two\n+2\n```\nSpell it\n\nb.txt:1\n```diff\n+new\n```\nHalf typed"
    )
    assert not tui.context.dialog and (await tui.client.call(ListComments(chat.id))).comments == []

    await tui.press("Ctrl-w d ] c")
    home.kill()
    await tui.until(lambda: not tui.client.connected)
    await tui.type("With no daemon")
    await tui.app.close()
    await (await attach(chat.id)).sees("a.py:1", "With no daemon")


async def test_one_turn_is_shown_and_a_file_is_reverted_after_a_question(attach, home, model):
    tui = await attach()
    await tui.enter("/diff")
    await tui.sees("is not in a git repository")
    commit_all(home.work, {"a.txt": "a\n"})
    tui, _ = await open_after(attach, model, "echo first >> a.txt", r"printf '\33[2J\n' > 'b\x.txt'")
    await tui.sees("+first", "+␛[2J")
    await tui.press("t Down Enter")
    await tui.sees("One turn: work", "+␛[2J")
    assert "+first" not in tui.screen
    await tui.press("t Enter r")
    await tui.sees("Revert the changes to a.txt?")
    await tui.press("Enter")
    assert sh(home.work, "cat a.txt") == "a\nfirst"
    await tui.press("r y")
    await tui.loses("+first")
    assert sh(home.work, "cat a.txt") == "a"
    await tui.press("u")
    await tui.sees("+first", "Undid the revert of a.txt")


async def test_a_long_diff_is_drawn_lazily_and_the_cursor_stays_on_screen(attach, home, model):
    commit_all(home.work)
    drawing.rows.cache_clear()
    tui, _ = await open_after(attach, model, "seq 10000 > a.py; seq -s ' ' 2000 > b.txt; echo last > c.txt")
    await tui.sees(" 1 +1")
    await tui.press("End")
    await tui.sees("+last")
    await tui.click("b.txt")
    await tui.press("k k")
    await tui.sees("▶ 10000 +10000")
    assert drawing.rows.cache_info().misses < 10
    chance = random.Random(16)
    for _ in range(150):
        if chance.random() < 0.1:
            await tui.resize(chance.choice([1, 20, 80, 130]), chance.choice([1, 3, 5, 30]))
        await tui.press(
            chance.choice(["j", "k", "j", "k", "PgUp", "PgDn", "n", "p", "[", "]", "End", "Home", "v"])
        )
        viewport = tui.context.dialog.review.viewport
        assert viewport.cursor in [position for position, _ in viewport.visible()]


async def test_a_refresh_that_is_under_way_waits_for_a_selection_and_its_comment(attach, home, model):
    commit_all(home.work, {"a.py": "one\n"})
    tui, chat = await open_after(attach, model, "seq 3 >> a.py")
    await tui.sees(" 4 +3")
    async with tui.slow_answer(GetDiff) as is_held:
        await run_turn("echo new > b.txt", chat=chat, model=model)
        await is_held()
        await tui.press("Home n ] v j")
    await tui.client.call(ListComments(chat.id))
    await tui.client.call(ListComments(chat.id))  # The refresh has had both of its answers by now.
    await tui.press("j c")
    await tui.sees("Comment on a.py:2-4")
    await tui.enter("Why?")
    await tui.sees("┃ Why?", "+new")

    home.kill()
    await tui.until(lambda: not tui.client.connected)
    await tui.press("Home n c")
    await tui.enter("The whole file")
    await tui.press("] v j c")
    await tui.type("Two lines")
    await tui.app.close()
    rescued = (await attach(chat.id)).pane.composer.text
    assert rescued.endswith("a.py\nThe whole file\n\na.py:2-3\nTwo lines")


async def test_the_question_of_a_slow_revert_is_on_top_or_is_not_asked(attach, home, model):
    commit_all(home.work, {"a.txt": "a\n"})
    tui, _ = await open_after(attach, model, "echo first >> a.txt")
    await tui.sees("+first")
    async with tui.slow_answer(RevertFile):
        await tui.press("r")
    await tui.sees("Revert the changes to a.txt?")
    await tui.press("n")
    async with tui.slow_answer(RevertFile):
        await tui.press("r c")
    await tui.sees("Nothing was reverted")
    await tui.enter("y")
    await tui.press("q y")
    assert (tui.pane.composer.text, sh(home.work, "cat a.txt")) == ("y", "a\nfirst")
