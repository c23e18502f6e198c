import asyncio

from arbiter_protocol.methods.conversations import Get, Purge
from tests.support.chat import Chat
from tests.support.script import call


async def test_a_sentence_typed_at_a_question_does_not_answer_it(client, tui):
    await tui.enter("/chat purge 1")
    await tui.enter("oh you")
    assert tui.pane.composer.text == "oh you\n" and "for good?" in tui.screen
    await tui.press("Esc")
    assert (await client.call(Get(1))).id == 1


async def test_unexpected_questions_wait_their_turn_and_take_no_key_pressed_before_they_show(tui):
    answers = []

    async def ask(question):
        answers.append((question, await tui.pane.confirm(question)))

    await tui.press("Ctrl-w /")
    for question in ("First?", "Second?"):
        tui.context.spawn("ask", ask(question))
    await tui.until(lambda: len(tui.context.dialogs) == 3)
    await tui.type("yes")
    assert tui.context.dialog.field.text == "yes"
    await tui.press("Esc Down Enter")
    assert answers == []
    await tui.press("Down Enter Enter")
    assert answers == [("First?", True)]
    await tui.click("No")
    assert answers[1:] == [("Second?", False)]


async def test_a_purge_elsewhere_closes_a_list_of_its_messages(client, tui):
    await tui.turn("a secret")
    await tui.enter("/fork")
    await client.call(Purge(1))
    await tui.sees("was erased")
    assert "secret" not in tui.screen and not tui.context.dialog


async def test_two_notices_both_show_and_a_repeated_error_shows_once(client, tui):
    for title in ("Kale", "Leek"):
        await (await Chat.open(client, title=title)).turn("hi")
    await tui.sees("“Leek” [3] has finished. “Kale” [2] has finished.")
    await tui.enter("/nothing")
    await tui.enter("/nothing")
    assert tui.screen.count("There is no /nothing") == 1


async def test_in_a_small_pane_the_queue_gives_way_to_an_approval(attach, model):
    model.script(call("shell", command="echo one", network=True))
    tui = await attach(width=60, height=11)
    await tui.enter("go")
    await tui.sees("asks to use shell")
    await tui.enter("next")
    await tui.until(lambda: tui.pane.mirror.state.queue)
    await tui.sees("│ echo one", "Ctrl-g y allow")


async def test_a_slow_confirmation_takes_y_but_no_key_from_before_it_showed(tui):
    answers, ready = [], asyncio.Event()

    async def slow_command():
        # Input stops waiting like this for a command that takes over a second.
        tui.context.input.release(asyncio.current_task())
        await ready.wait()
        answers.append(await tui.pane.confirm("Put back 3 files?"))

    async def ask(typed_meanwhile):
        ready.clear()
        tui.context.run(slow_command())
        await tui.type(typed_meanwhile)
        ready.set()
        await tui.sees("Put back 3 files?")

    await ask("")
    await tui.press("y")
    assert answers == [True]
    await ask("the")
    await tui.press("y")
    assert tui.pane.composer.text == "they"
    await tui.press("Esc")
    await tui.press("Ctrl-c")
    await tui.type("/chat purge 1")
    await tui.press("Enter y")
    assert tui.pane.composer.text == "y" and "for good?" in tui.screen
