import contextlib
import random

from arbiterd.records import record
from arbiterd.store.conversations import entries
from arbiterd.store.opening import open_for_writing
from arbiterd.system.long_text import LONG
from tests.support import seeding


def test_a_text_of_any_length_is_stored_as_text_and_comes_back_whole():
    start = "".join(random.Random(1).choices("a é日🎉\0\n", k=1000))
    texts = ["", start, *(start + "x" * (LONG + more - len(start.encode())) for more in (-1, 0, 1, LONG))]
    with contextlib.closing(open_for_writing(":memory:")) as db:
        conversation_id = seeding.thread(db, [])
        entries.append(db, conversation_id, [record("index", "user", each) for each in texts])
        assert [each.text for each in entries.walk(db, conversation_id, newest_first=False)] == texts
        stored = db.execute("SELECT typeof(text), text FROM entries ORDER BY id").fetchall()
        assert stored == [("text", each) for each in texts]
