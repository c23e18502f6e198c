"""This module ranks memory entries for a question."""

from arbiter_protocol.methods.memory import SearchMemory
from arbiterd.store.engine import rows
from arbiterd.store.engine.connection import Db
from arbiterd.store.search import index
from arbiterd.store.search.query import parse
from arbiterd.store.search.ranking import Match, Ranker, best_first

_WEIGHTS = "4, 10, 8, 2"  # These are for a word in the content, title, tags and source.
_TYPE_BOOST, _TAG_BOOST, _LOCAL_BOOST = 1.3, 1.2, 1.5


def filters(tenant_id: int, params: SearchMemory) -> dict[str, object]:
    """Return the conditions that an entry must meet, with or without a question."""
    return {
        "tenant_id = ?": tenant_id,
        "valid_to IS NULL": params.as_of is None or None,
        "coalesce(valid_from, created_at) <= ? AND (valid_to IS NULL OR valid_to > ?)": params.as_of,
        "created_at >= ?": params.since,
        "updated_at < ?": params.before_updated_at,
        "coalesce(conversation_id, 0) IN (0, ?)": None if params.graduated else params.conversation_id,
    }


def search(db: Db, tenant_id: int, params: SearchMemory) -> tuple[list[int], bool]:
    """Return ids, best first, with one past the limit if there is one. Also return whether the search was cut short."""
    where, values = rows.where(filters(tenant_id, params))
    allowed = f"SELECT id, conversation_id, type AS kind FROM memory_entries WHERE {where}"
    table = index.table_name("memories", tenant_id)
    ranker = Ranker(db, table, allowed, values, len(values) > 1, _WEIGHTS, thorough=True)
    matches, truncated = _rank(ranker, params), ranker.truncated
    if not (params.graduated and (here := params.conversation_id)):
        return [each.id for each in matches[: params.limit + 1]], truncated
    # Up to half the results are reserved for this conversation's entries, which also rank higher.
    if len(matches) > params.limit:
        its_own = Ranker(db, table, f"{allowed} AND conversation_id = ?", [*values, here], True, _WEIGHTS)
        matches = _rank(its_own, params)[: params.limit // 2] + matches
    ordered = list({each.id: each for each in matches}.values())
    for each in ordered:
        each.score *= _LOCAL_BOOST if each.conversation_id == here else 1
    return [each.id for each in best_first(ordered[: params.limit]) + ordered[params.limit :][:1]], truncated


def _rank(ranker: Ranker, params: SearchMemory) -> list[Match]:
    matches = ranker.find(parse(params.q), params.limit + 1)
    for each in matches:
        each.score *= _TYPE_BOOST if each.kind in params.type else 1
        has_tag = "SELECT 1 FROM memory_entries WHERE id = ? AND instr(lower(tags), lower(json_quote(?)))"
        if params.tag and ranker.db.execute(has_tag, (each.id, params.tag)).fetchone():
            each.score *= _TAG_BOOST
    return best_first(matches)
