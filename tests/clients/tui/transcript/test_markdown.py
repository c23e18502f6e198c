import subprocess
import sys

import pytest
import urwid
from hypothesis import given, settings
from hypothesis import strategies as st

from arbiter_clients.tui.screen import cells, theme
from arbiter_clients.tui.screen.highlighting import highlight
from arbiter_clients.tui.transcript import layout, markdown
from arbiter_clients.tui.transcript.pieces import SplitText, code_blocks

urwid.set_encoding("utf-8")

FAMILY = "👨‍👩‍👧"
FRAGMENTS = [
    *[
        "\n",
        "\n",
        "\n\n",
        "\r\n",
        " ",
        "  ",
        "    ",
        "\t",
        "word",
        "two words ",
        "日本語",
        FAMILY,
        "e\u0301",
        "❤️",
    ],
    *[
        "```",
        "```py\n",
        "\n```\n",
        "~~~",
        "`",
        "**",
        "_",
        "# ",
        "> ",
        "- ",
        "1. ",
        "---",
        "[a](b)",
        '"""',
        "\\",
    ],
    *[
        "| a | 日 |\n|:-:|--:|\n",
        "| x | y |\n",
        "\x1b[31m",
        "\x07",
        "\x9b",
        "&#27;",
        "&#x202e;",
        "\u202e",
        "\u200d",
    ],
]
BULK = ["x = 1\n" * 60, "y\n\n" * 15, "long " * 900, "z" * 3999, "- item\n" * 250, "\n" * 4100, " " * 4100]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join)
long_texts = st.lists(st.sampled_from(FRAGMENTS + BULK * 2), max_size=30).map("".join)


def rows(text, width=40):
    return [row for piece in SplitText("markdown").update(text) for row in layout.rows(piece, width)]


def drawn(text, width=40):
    return [cells.text_of(row).rstrip() for row in rows(text, width)]


def styled(text, style):
    return "".join(part for row in rows(text) for name, part in row if name == style)


@settings(max_examples=200)
@given(long_texts, st.lists(st.floats(0, 1), max_size=8), st.sampled_from(["markdown", "plain"]))
def test_text_streamed_in_any_pieces_equals_text_that_came_whole(text, cuts, kind):
    streamed = SplitText(kind)
    for cut in sorted(cuts):
        for more in range(3):
            streamed.update(text[: int(cut * len(text)) + more])
    assert streamed.update(text) == SplitText(kind).update(text)


@given(texts)
def test_text_streamed_a_character_at_a_time_draws_the_same(text):
    streamed, before = SplitText("markdown"), "settled\n\n" * 3
    for end in range(len(text)):
        streamed.update(before + text[:end])
    found = [row for piece in streamed.update(before + text) for row in layout.rows(piece, 40)]
    assert found == rows(before + text)


@settings(max_examples=300)
@given(texts, st.integers(1, 80))
def test_every_row_fills_the_width_exactly_and_holds_no_control(text, width):
    for row in cells.canvas(rows(text, width) or [[]], width).text:
        assert urwid.calc_width(row, 0, len(row)) == width
        assert not set(row.decode()) & set("\x1b\x07\x9b\u202e\t\r\n")


@given(
    st.lists(st.sampled_from(["word ", "日本語", FAMILY, "x" * 30, " ", "é"]), max_size=30),
    st.integers(2, 40),
)
def test_wrapping_loses_no_character(parts, width):
    text = "".join(parts)
    kept = b"".join(cells.canvas(cells.wrap([("", text)], width), width).text).decode()
    assert kept.replace(" ", "") == text.replace(" ", "")


def test_blocks_read_without_their_marks():
    text = "# Plan\n\nSome **bold** `code` [site](http://x.y)\n\n1. one\n   - inner\n\n   more\n\n2. two\n\n> said"
    assert drawn(text) == [
        *["Plan", "", "Some bold code site (http://x.y)", ""],
        *["1. one", "   • inner", "", "   more", "", "2. two", "", "▎ said"],
    ]
    assert [styled(text, name) for name in ("heading", "bold", "code")] == ["Plan", "bold", "code"]


def test_a_list_keeps_the_numbers_that_were_written():
    assert drawn("2. two\n5. five\n   1. inner\n11. eleven") == [
        "2. two",
        "5. five",
        "   1. inner",
        "11. eleven",
    ]
    assert drawn("1. one\n1. two") == ["1. one", "2. two"]


def test_a_link_shows_its_address_as_written():
    assert drawn("[g](src/日本.py)") == ["g (src/日本.py)"]


def test_a_br_breaks_the_line_outside_code():
    assert drawn("one<br>two<BR />\nthree `<br>` &lt;br>") == ["one", "two", "three <br> <br>"]
    assert drawn("| a | b |\n|---|---|\n| one<br/>two | x |") == ["a    b", "───  ─", "one  x", "two"]


def test_tasks_show_their_boxes():
    text = "- [ ] dig\n- [x] **sow**\n- [y] no\n- `[ ] no`\n\n1. [X] reap"
    assert drawn(text) == ["☐ dig", "✓ sow", "• [y] no", "• [ ] no", "", "1. ✓ reap"]


def test_html_definitions_and_indented_code_stay_as_written():
    assert drawn("<b>x</b>\n\n[1]: http://x.y\n\n    a *b* c") == [
        "<b>x</b>",
        "",
        "[1]: http://x.y",
        "",
        "    a *b* c",
    ]


def test_code_is_highlighted_before_its_fence_closes_and_inside_lists():
    assert styled("```python\ndef f(): return 'a'", "code.keyword") == "defreturn"
    assert drawn("- run\n  ```sh\n  ls\n\n  pwd\n  ```\n- ```\n  x\n  ```\nend") == [
        *["• run", "  │ ls", "  │", "  │ pwd", "- │ x", "end"]
    ]
    assert drawn("````md\n```\nx\n```\n````") == ["│ ```", "│ x", "│ ```"]


def test_a_diff_is_coloured_and_highlighting_changes_no_text():
    spans = highlight("@@ -1 +1 @@\n-old\n+new\n", "patch")
    assert [style for style, text in spans if text.strip()] == ["accent", "diff.removed", "diff.added"]
    assert cells.text_of(highlight("\ufeff\nrm x\r\x1b[2Kls", "bash")) == "\ufeff\nrm x␍␛[2Kls"


def test_tables_line_up_then_wrap_then_become_records():
    table = f"| name | n |\n|---|--:|\n| 日本語 and more words | 1 |\n| {FAMILY} | 200 |"
    assert drawn(table) == [
        "name                     n",
        "─────────────────────  ───",
        "日本語 and more words    1",
        f"{FAMILY}                     200",
    ]
    assert drawn(table, 16)[2:4] == ["日本語 and     1", "more words"]
    assert drawn(table, 12)[-2:] == [f"name: {FAMILY}", "n: 200"]


@pytest.mark.parametrize("margin", ["", "> "])
@pytest.mark.parametrize("rows_before", [0, 20])
def test_a_table_that_would_lose_a_cell_is_shown_as_written(margin, rows_before):
    def table(last):
        lines = ["| type | meaning |", "|---|---|", *["| int | a count |"] * rows_before, last]
        return [margin + line for line in lines]

    too_many = table("| `str | None` | a name |")
    assert drawn("\n".join(too_many)) == too_many
    assert drawn("\n".join(table("| `str \\| None` | a name | |")))[-1].endswith("str | None  a name")


def test_a_long_table_keeps_every_row():
    lines = drawn("| a | b |\n|---|---|\n" + "".join(f"| row{n} | x |\n" for n in range(700)))
    assert [line.split() for line in lines if "row" in line] == [[f"row{n}", "x"] for n in range(700)]


def test_a_long_block_of_code_is_redone_only_at_its_end_and_is_copied_whole():
    code = "".join(f"def f{n}():\n    return {n}\n\n" for n in range(5000))
    document = SplitText("markdown")
    before = list(document.update(f"```python\n{code}"))
    after = document.update(f"```python\n{code}x = 1\n```")
    assert sum(old is not new for old, new in zip(before, after, strict=False)) < len(before) / 20
    assert before[:-1] == after[: len(before) - 1]
    assert code_blocks(after) == [f"{code}x = 1\n"]


@pytest.mark.parametrize("text", ["> " * 500 + "core", "*" * 1500 + "core" + "*" * 1500, "- " * 300 + "core"])
def test_deep_nesting_still_shows_its_text(text):
    assert "core" in b"".join(cells.canvas(rows(text, 80), 80).text).decode().replace(" ", "")


def test_an_empty_block_of_code_takes_a_row():
    assert drawn("```\n```\n" * 2) == ["│", "│"]


def test_plain_paragraphs_need_neither_parser_nor_lexer():
    script = """
import sys
from arbiter_clients.tui.screen.highlighting import highlight
from arbiter_clients.tui.transcript import markdown, transcript
assert markdown.render("Hello there, world.", 40)
assert not {"markdown_it", "pygments"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_palette_keeps_the_background_and_has_no_colour_under_no_color(monkeypatch):
    def specs():
        return [urwid.AttrSpec(foreground, background) for _, foreground, background, _ in theme.palette()]

    monkeypatch.setenv("NO_COLOR", "")
    assert {spec.background for spec in specs()} == {"default"}
    assert max(spec.colors for spec in specs()) == 16
    monkeypatch.setenv("NO_COLOR", "1")
    assert max(spec.colors for spec in specs()) == 1


@given(
    st.sampled_from(["", "# Title\n", "Words:\n", "- item\n", "**Bold**\n"]),
    st.lists(
        st.sampled_from(["| *x* | 日本 |", "| a \\| b | `c` |", "one", "| |"] * 5 + ["# End"]), max_size=30
    ),
    st.sampled_from([14, 40]),
)
def test_a_table_parsed_in_parts_looks_as_if_parsed_whole(before, lines, width):
    text = before + "\n".join(["| a | b |", "|---|--:|", *lines])
    assert markdown.render(text, width) == markdown._blocks(markdown._parse(text, 40), width)
