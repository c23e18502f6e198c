"""The model's replies in the soak test and the test of killed tasks."""

from tests.support.script import call


def obeying(other_reply):
    """Return a `respond` function that obeys the prompts `run COMMAND`, `job` and `question`."""

    def respond(seen):
        role, text = seen.messages[-1]
        if role == "user" and text.startswith("run "):
            return call("shell", command=text.removeprefix("run "))
        if role == "user" and text == "job":
            return call("shell", command="setsid sleep 600 & sleep 600", background=True, timeout=0.1)
        if role == "user" and text == "question":
            return call("ask", question="Which one?")
        return other_reply

    return respond
