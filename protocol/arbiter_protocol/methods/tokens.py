"""Bearer tokens for the HTTP API. Only the socket may call these."""

from msgspec import Struct

from arbiter_protocol.method import Method, method
from arbiter_protocol.types import Empty, Id, Name


class TokenInfo(Struct):
    """`owner` marks the tenant that the terminal acts as. `last_used_at` is 0 if never, and exact to a minute."""

    id: int
    tenant_id: int
    tenant: str
    owner: bool
    created_at: int
    last_used_at: int


class NewToken(Struct):
    """`token` is shown this once; only its hash is kept."""

    token: str
    info: TokenInfo


@method("token.create")
class CreateToken(Method[NewToken]):
    """Make a token, and its tenant if there is none of that name."""

    tenant: Name


class Tokens(Struct):
    """Oldest first."""

    tokens: list[TokenInfo]


@method("token.list", repeatable=True)
class ListTokens(Method[Tokens]):
    """Every tenant's tokens."""


@method("token.revoke")
class RevokeToken(Method[Empty]):
    """Refuse a token from now on. Its tenant's data stays."""

    token_id: Id
