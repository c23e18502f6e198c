"""A table that has no header is shown as a paragraph of bars."""

import re

from tests.support.manual import CODE_BLOCK, PAGES


def test_every_table_starts_with_a_header():
    headless = [
        f"{page.name}: {table.splitlines()[0]}"
        for page in PAGES
        for table in re.findall(r"(?m)(?:^ *\|.*\n)+", CODE_BLOCK.sub("", page.read_text()))
        if not re.match(r".*\n *\|[-:| ]+\n", table)
    ]
    assert headless == []
