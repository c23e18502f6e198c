"""This module searches the messages of a tenant's conversations."""

from collections import Counter, defaultdict

import orjson

from arbiter_protocol.methods.conversations import Hit, Hits, Search
from arbiterd.store.engine import rows
from arbiterd.store.engine.connection import Db
from arbiterd.store.search import index
from arbiterd.store.search.query import Query, any_of, parse
from arbiterd.store.search.ranking import MOST_RANKED, Match, Ranker, Scores, best_first
from arbiterd.store.search.snippets import snippet, stems_of

_BEST_MATCHES, _BEST_TITLES = 30, 3  # The messages after this many matches and titles are read.
_SHARES = [0.85**distance for distance in range(10)]  # Those messages get this much of a match's scores.
_USER_WEIGHT = 0.8  # A user's message more often asks than answers.
_REPEAT_WEIGHT = 0.9  # Each hit lowers the later ones of its conversation, so that other conversations show.
# This leaves out tool calls and results, so that a turn's reply comes right after the message that asked for it.
_IS_SPOKEN = "role IN ('user', 'assistant') AND text != '' AND json_extract(details, '$.tool_calls') IS NULL"
_PROJECT = "coalesce(t.project, (SELECT cwd FROM conversations WHERE id = t.conversation_id))"


def search(db: Db, tenant_id: int, params: Search, repository: str | None = None) -> Hits:
    """`repository` is the project that the folder `params.project` lies in, if that is another folder."""
    projects = None if params.project is None else orjson.dumps([params.project, repository]).decode()
    in_projects = f"{_PROJECT} IN (SELECT value FROM json_each(?))"
    filters = {"t.conversation_id = ?": params.conversation_id, in_projects: projects}
    where, values = rows.where({"t.tenant_id = ? AND t.shelf = 0": tenant_id, **filters})
    allowed = f"SELECT e.*, role AS kind FROM threads t JOIN entries e USING (conversation_id) WHERE {where}"
    ranker = Ranker(db, index.table_name("messages", tenant_id), allowed, values, filtered=len(values) > 1)
    if (query := parse(params.query)).terms:
        if params.prefix:
            query.terms[-1] = ranker.as_prefix(query.terms[-1])
        matches = ranker.find(query, params.limit)
        if ranker.by_term:
            matches = _with_context(ranker, index.table_name("titles", tenant_id), query, matches)
        words = query.words()
    else:
        words = params.query.split()[:8]
        matches = _find_punctuation(ranker, words, params.limit) if words else []
    stems = stems_of(words)
    hits = [_hit(db, each, stems) for each in best_first(matches)[: params.limit]]
    return Hits(hits, ranker.truncated, indexing=index.backlog(db, "messages").rows > 0)


def _with_context(ranker: Ranker, titles: str, query: Query, matches: list[Match]) -> list[Match]:
    """Score partial matches with earlier messages and titles too, since a reply seldom repeats the question."""
    by_title = Ranker(ranker.db, titles).scores(any_of((query.terms + query.parts)[:12]))
    starts = [(each.conversation_id, each.id) for each in matches[:_BEST_MATCHES]]
    starts += [(each, 0) for each in sorted(by_title, key=by_title.__getitem__)[-_BEST_TITLES:]]
    following = f"""SELECT id, kind, {_IS_SPOKEN} FROM ({ranker.rows})
                    WHERE conversation_id = ? AND id > ? ORDER BY id LIMIT 100"""
    may_hold_no_term = query.is_question or not matches or (len(query.terms) > 1 and matches[0].partial)
    found, sources = {each.id: each for each in matches}, defaultdict(list)
    for conversation_id, start in starts:
        distance = 0
        for id_, role, is_spoken in ranker.db.execute(following, (*ranker.values, conversation_id, start)):
            sources[id_].append((start, _SHARES[distance]))
            if is_spoken and may_hold_no_term and id_ not in found:
                found[id_] = Match(id_, conversation_id, role)
            if (distance := distance + is_spoken) == len(_SHARES):
                break
    partial = [each for each in found.values() if each.partial]
    for each in partial:
        if each.id in sources:
            each.score = sum(_best_share(term, each.id, sources[each.id]) for term in ranker.by_term)
        each.score += by_title.get(each.conversation_id, 0)
        each.score *= _USER_WEIGHT if each.kind == "user" else 1
    hits: Counter[int] = Counter()
    for each in best_first(partial):
        each.score *= _REPEAT_WEIGHT ** hits[each.conversation_id]
        hits[each.conversation_id] += 1
    return list(found.values())


def _best_share(scores: Scores, id_: int, sources: list[tuple[int, float]]) -> float:
    """Return a message's own score for a term, or its share of an earlier message's if that is more."""
    best = scores.get(id_, 0)
    for source, share in sources:
        if (shared := share * scores.get(source, 0)) > best:
            best = shared
    return best


def _find_punctuation(messages: Ranker, marks: list[str], limit: int) -> list[Match]:
    """The index holds no punctuation, so a query such as `=>` is looked for in the latest messages themselves."""
    holds = " AND ".join("instr(text, ?)" for _ in marks)
    latest = f"{messages.rows} ORDER BY t.rank DESC, t.conversation_id DESC, e.id DESC LIMIT {MOST_RANKED}"
    query = f"SELECT id, conversation_id, {holds} FROM ({latest})"
    read = messages.db.execute(query, (*marks, *messages.values)).fetchall()
    found = [Match(id_, conversation_id, "", partial=False) for id_, conversation_id, held in read if held]
    messages.truncated = len(read) == MOST_RANKED and len(found) < limit
    return found


def _hit(db: Db, match: Match, stems: set[str]) -> Hit:
    [(text, title, role, created_at, project)] = db.execute(
        f"""SELECT e.text, c.title, e.role, e.created_at, {_PROJECT} FROM entries e
            JOIN threads t USING (conversation_id) JOIN conversations c ON c.id = e.conversation_id WHERE e.id = ?""",
        (match.id,),
    )
    shown, marks = snippet(text, stems)
    return Hit(match.conversation_id, match.id, shown, title, role, created_at, project, match.partial, marks)
