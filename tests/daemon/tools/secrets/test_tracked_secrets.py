"""The values of the secrets that git tracks reach no model unapproved. All the values here are made up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from arbiter_protocol.limits import MIB
from arbiter_protocol.methods.conversations import Update
from arbiter_protocol.methods.jobs import GetJobOutput
from arbiterd.tools.secrets import tracked
from arbiterd.tools.secrets.known_values import KnownValues, Value, values_in
from arbiterd.tools.secrets.masking import MASK, StreamMasker, mask
from tests.support.chat import Chat
from tests.support.git import GIT, commit_all, needs_git, sh
from tests.support.tools import Driver, needs_bubblewrap

FILES = {
    "PASSWORD=«plain»\r\nPORT=3000\r\nNOT_SET=\r\nNODE_ENV=production\r\nURL=${HOST}/a\r\n": "env",
    "export API_KEY='«two words»' # old token: «r0tated!»\nDB=«orders»  # Database settings\n": "shell",
    '{"db": {"user": "«admin»", "pass": "«a\\"b c9»"}, "keys": ["«A1b2C3d4E5f6G7h8I9j0K»"]}\n': "json",
    "stripe:\n  secret: «pässwörd»\n  live: true\n": "yaml",
    "«machine example.com login me password opensesame»\n": "netrc",
    "«hunter2»\n": "bare",
}


def plain(marked):
    return marked.replace("«", "").replace("»", "")


def known(text, others=0):
    sure, possible = values_in(text)
    return KnownValues([*sure, *possible, *(Value(f"other-{n}") for n in range(others))])


@pytest.mark.parametrize("marked", FILES, ids=FILES.values())
def test_the_values_of_a_secret_file_are_masked_in_any_listing_of_it(marked):
    text = plain(marked)
    expected = "".join(MASK if n % 2 else part for n, part in enumerate(marked.replace("»", "«").split("«")))
    for start in ("", "+", "./.env:12:", "\x1b[32m"):
        assert mask(start + text, known=known(text)) == start + expected
        assert mask(start + text, known=known(text, others=200)) == start + expected


def test_a_plain_word_is_masked_only_after_its_name():
    values = known("PASSWORD=postgres\nTOKEN=t0p-secret\n")
    assert mask("image: postgres, t0p-secret", known=values) == f"image: postgres, {MASK}"


@given(st.randoms())
def test_a_stream_is_masked_alike_however_it_is_split(choices):
    text = plain("".join(FILES))
    masker, shown, at = StreamMasker(known(text)), "", 0
    while at < len(text):
        size = choices.choice([1, 3, 17])
        shown, at = shown + masker.add(text[at : at + size]), at + size
    assert shown == mask(text, known=known(text))


@needs_git
@needs_bubblewrap
async def test_auto_stays_usable_and_prints_no_tracked_value(use, chat, client, home, model):
    work = commit_all(home.work, {".env": "PASSWORD=hush-old\n", "gone/secrets.yml": "token: hush-deleted\n"})
    sh(work, "rm -r gone")
    commit_all(work, {".env": "PASSWORD=hush-now\nDB=hushdb\nNAME=shop\n", "README": "Set NAME=shop.\n"})
    await chat.call(Update, permissions="auto")
    for name, arguments in [
        ("shell", {"command": "grep -r PASSWORD ."}),
        ("shell", {"command": "git log -p --color | tee /tmp/log"}),
        ("shell", {"command": 'git log -p | while read -rn1 c; do printf %s "${c:-\n}"; done | grep PASS'}),
        ("shell", {"command": "git grep DB", "background": True, "timeout": 30}),
        ("search", {"pattern": "PASSWORD|token", "path": "/tmp/log"}),
    ]:
        assert MASK in (await use(name, **arguments)).text and not use.asked, arguments
    assert (await use("read", path="README")).text == "Set NAME=shop.\n"

    sh(work, "git switch -qc side && echo hush-later > id_rsa && git add -A && git commit -qm side")
    sh(work, "git switch -q main && echo PASSWORD=hush-stashed > .env && git stash -q")
    result = await use("shell", command=f"git show side; git stash show -p; {GIT} commit --allow-empty -m x")
    assert (result.status, use.asked) == ("complete", None)
    seen = [chat.events, [each.raw for each in model.seen], await client.call(GetJobOutput(1))]
    assert "hush" not in repr(seen)
    assert "hush-old" in (await use("shell", command="git log -p", unmask=True)).text and use.asked

    task = Driver(await Chat.open(client, cwd=str(work), isolate=True), model)
    assert "PASSWORD=" + MASK in (result := await task("shell", command="git log -p")).text
    assert "hush" not in result.text and not task.asked

    (work / ".git/index").write_text("damaged")
    assert await use.asks("shell", command="git log -p") and "cannot be masked" in use.asked.warning


@needs_git
async def test_a_tracked_secret_is_known_even_when_its_file_is_gone(tmp_path):
    (inner := tmp_path / "inner").mkdir()
    for line, is_tracked in [
        ("true", False),
        ("git init -q && mkdir .aws && touch a .aws/config && git add a", False),
        ("git add .aws && rm -r .aws", True),
    ]:
        sh(tmp_path, line)
        found = await tracked.find(str(inner))
        assert (found.in_index, found.problem) == (is_tracked, None)


@needs_git
@needs_bubblewrap
@pytest.mark.parametrize("name", ["terraform.tfstate", "bundle.pem"])
async def test_a_secret_too_large_to_read_makes_commands_ask_even_once_deleted(use, chat, home, name):
    work = commit_all(home.work, {name: "PRIVATE KEY\npassword=hush\n" + "\n" * 4 * MIB})
    sh(work, f"git rm -q {name} && git commit -qm gone")
    await chat.call(Update, permissions="auto")
    assert await use.asks("shell", command="git log -p") and "over 4 MiB" in use.asked.warning


@needs_git
async def test_a_certificate_is_no_secret_and_a_deleted_secret_is_only_masked(tmp_path):
    commit_all(
        tmp_path, {"ca.pem": "A1b2C3d4E5f6G7h8I9j0Kpublic", "tls.pem": "PRIVATE KEY\nA1b2C3d4E5f6G7h8I9j0K"}
    )
    assert (await tracked.find(str(tmp_path))).in_index
    sh(tmp_path, "git rm -q tls.pem && git commit -qm gone")
    found = await tracked.find(str(tmp_path))
    assert not found.in_index
    assert mask("A1b2C3d4E5f6G7h8I9j0Kpublic A1b2C3d4E5f6G7h8I9j0K", known=found.sure).endswith(
        f"public {MASK}"
    )
