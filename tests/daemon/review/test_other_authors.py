import random

import pytest

from arbiterd.checkpoints.snapshots import TreeEntry
from arbiterd.review import diff_repository, other_authors
from tests.support.git import needs_git

pytestmark = needs_git


def edited(lines, author, chance):
    """Delete, replace and insert some lines. Every new line is unique, and names its author."""
    result = []
    for line in [*lines, None]:
        if chance.random() < 0.15:
            result.append(f"{author} {chance.random()}\n")
        if line and chance.random() > 0.15:
            result.append(line)
    return result


@pytest.fixture
async def repository(tmp_path):
    async with diff_repository.temporary(tmp_path / "diff", str(tmp_path), [], "0" * 40) as made:
        yield made


async def reverted(repository, first, by_agent, by_user):
    """Return the lines that a revert would write, and whether it would be refused."""
    texts = ["".join(each).encode() for each in (first, by_agent, by_user)]
    old, new, theirs = [TreeEntry(0o100644, await repository.write_blob(each)) for each in texts]
    change = await other_authors.followed_by(repository, other_authors.OwnChange(old, new), theirs)
    return (await repository.read_blob(change.old.blob)).decode().splitlines(keepends=True), change.mixed


@pytest.mark.parametrize(
    ("first", "by_agent", "by_user", "expected", "is_refused"),
    [
        ("A,check,delete,C", "A,delete,C", "A,delete now,C", "A,check,delete now,C", False),
        ("A,x,,y,C", "A,C", "A2,,A3,C", "A2,,A3,x,,y,C", False),
        ("A,x,},C", "A,C", "A,C2,}", "A,x,},C2,}", False),
        ("A,},C", "A,C", "A2,},A3,C", "A2,},A3,},C", False),
        ("A,},C", "A,C", "A2,},C", "A2,},C", False),
        ("A,x,,y,C", "A,C", "A2,x,,y,new,C", "A2,x,,y,new,C", False),
        ("A,x,,y,,z,C", "A,C", "A,x,,C", "A,x,,y,,z,C", True),
        ("A,x,x,C", "A,C", "A,x,C", "A,x,x,C", True),
    ],
)
async def test_deleted_lines_go_back_beside_the_users_edit(
    repository, first, by_agent, by_user, expected, is_refused
):
    *versions, lines = [
        [f"{line}\n" for line in each.split(",")] for each in (first, by_agent, by_user, expected)
    ]
    assert await reverted(repository, *versions) == (lines, is_refused)


async def test_edits_to_different_lines_keep_their_order(repository):
    chance = random.Random(20)
    for _ in range(25):
        first, by_agent, by_user, expected = [], [], [], []
        for number in range(15):
            line, author = [f"first {number}\n"], chance.choice(["agent", "user", None])
            # With a deletion by the user, no diff could tell on which side of the agent's it was.
            size = chance.randint(0 if author == "agent" else 1, 2)
            edit = [f"{author} {number} {each}\n" for each in range(size)] if author else line
            first += line
            by_agent += edit if author == "agent" else line
            by_user += edit
            expected += edit if author == "user" else line
        lines, is_refused = await reverted(repository, first, by_agent, by_user)
        assert is_refused or lines == expected
        assert [each for each in lines if each in by_user] == [each for each in by_user if each in lines]
        assert [each for each in lines if each in first] == [each for each in first if each in expected]


async def test_only_the_agents_lines_are_added_and_no_line_of_the_users_is_lost(repository):
    chance = random.Random(16)

    async def entry(lines):
        return TreeEntry(0o100644, await repository.write_blob("".join(lines).encode()))

    for _ in range(15):
        versions = [[f"first {number}\n" for number in range(12)]]
        for author in ("agent", "user", "agent"):
            versions.append(edited(versions[-1], author, chance))
        first, by_agent, by_user, last = versions
        entries = [await entry(each) for each in versions]
        change = await other_authors.combine(repository, [tuple(entries[:2]), tuple(entries[2:])])
        old = (await repository.read_blob(change.old.blob)).decode().splitlines(keepends=True)
        assert all(each.startswith("agent") for each in set(last) - set(old))
        assert not any(each.startswith("agent") for each in old)
        assert set(by_user) - set(by_agent) <= set(old) and len(old) == len(set(old))
        assert not (set(by_agent) - set(by_user)) & set(old)
        assert change.mixed or set(first) - set(by_agent) <= set(old)
