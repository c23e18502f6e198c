"""`refusal` classifies a server's error, and adds what the user can do about it."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from arbiterd.providers.base import Fault, ModelError
from arbiterd.providers.endpoint import Endpoint, without_password
from arbiterd.providers.keys import how_to_set
from arbiterd.system.text import encodable

BODY_BYTES = 64 * 1024
_QUOTE_CHARS = 500
_SHORTEST_SECRET = 8  # A shorter key is a placeholder such as `x`, which words may contain.

_OVERFLOW = re.compile(
    "context_length_exceeded|exceed_context_size|prompt is too long|maximum (context|prompt) length"
    "|exceeds? (the )?(available |model's )?context|longer than the context length|request_too_large"
    "|exceeds the maximum number of tokens|greater than the context length|context size has been exceeded"
    "|reduce the length of the messages|input is too long|request too large for|exceed the configured limit"
    "|exceeded model token limit|longer than the model.{0,2}s context length|prompt too long|prompt exceeds max length"
    "|context window exceed|range of input length should be|maximum allowed input length"
    r"|prompt token count of \d+ exceeds|but the configured context size is|model_context_window_exceeded"
)
_WINDOW = re.compile(
    r"(?:n_ctx\W+|maximum (?:context|prompt) length is |tokens > |tokens allowed \(?|context size \("
    r"|model token limit: |context length \(|input length should be \[1, ?|configured limit of "
    r"|allowed input length of |context size is )(\d{3,9})\b"
)
_ABOUT_REASONING_STATE = re.compile(
    r"signature.{0,20}thinking|thinking.{0,20}(block|signature)|thought.signature|encrypted.content"
    r"|type 'reasoning'|item with id 'rs_|reasoning_details"
)
ABOUT_EFFORT = re.compile(
    r"effort|thinking.(level|type)|think value|support thinking|reasoning is mandatory|only works in thinking mode"
)
_BUSY = re.compile("rate.limit|overloaded|too.many.requests|resource_exhausted")
_DAILY_QUOTA = re.compile(r'"quotaid": "\w*perday')  # Gemini asks for a wait of seconds even then.
_WAIT = re.compile(r"(?:retrydelay\W+|(?:try again|retry) (?:in|after) )((?:[0-9.]{1,20} ?[a-z]{1,12}){1,3})")
_WAIT_UNITS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}  # These are prefixes.
_SPENT = re.compile("insufficient_quota|enforced_spend_limit_reached|credit balance is too low")
_NO_MODEL = re.compile(
    r"model_not_found|not a valid model|unknown model|invalid model|model.{0,200}(not found|not exist)"
)
_BAD_KEY = re.compile("authentication_error|invalid.api.key|api.key.(not.valid|invalid)|pass a valid api key")
_BAD_REQUEST = re.compile("invalid_|_policy|permission_error|billing_error|not_found_error")


class Refusal(ModelError):
    """`error_text` is all of the server's error, in lower case. It is for matching, and may hold a key."""

    error_text = ""
    status: int | None = None

    @property
    def about_request(self) -> bool:
        """Say whether a changed request might be accepted. llama.cpp answers 500 for what a model cannot take."""
        if self.fault is Fault.OVERFLOW or (self.fault is Fault.TRANSIENT and self.busy):
            return False
        return self.status in (None, 400, 404, 415, 422, 500, 501)

    @property
    def busy(self) -> bool:
        """Say whether this is a rate limit or an overload, which ends by itself."""
        return self.status in (429, 503, 529) or bool(_BUSY.search(self.error_text))

    @property
    def no_such_page(self) -> bool:
        return self.status in (404, 405, 501) and not _NO_MODEL.search(self.error_text)


def quoted(endpoint: Endpoint, text: str) -> str:
    """Return a server's words, shortened and without the key or a secret header."""
    text = encodable(text[:BODY_BYTES])
    for key in endpoint.secrets:
        for form in (key, json.dumps(key)[1:-1].replace("/", r"\/")):
            pattern = re.escape(form) if len(key) >= _SHORTEST_SECRET else rf"\b{re.escape(form)}\b"
            text = re.sub(pattern, "[key]", text)
    text = " ".join(without_password(text).split())
    return text if len(text) <= _QUOTE_CHARS else f"{text[:_QUOTE_CHARS]}…"


def refusal(
    endpoint: Endpoint, status: int | None, body: Any, headers: Mapping[str, str] | None = None
) -> Refusal:
    """`body` is bytes or parsed JSON. `status` is None for an error inside a stream."""
    headers = headers or {}
    error_text, message, code = _read(body)
    shown = quoted(endpoint, message) or "no reason given"
    opening = f"{endpoint.provider} answered {status}" if status else f"{endpoint.provider} failed"
    wait = _retry_after(headers)
    if wait is None:
        wait = _wait_in_text(error_text)
    fault, advice = _classify(endpoint, status or code, error_text, headers, wait)
    stop = "" if shown.endswith((".", "!", "?", "…")) else "."
    window = _WINDOW.search(error_text) if fault is Fault.OVERFLOW else None
    error = Refusal(
        fault,
        f"{opening}: {shown}{stop} {advice}".rstrip(),
        retry_after=wait,
        window=int(window[1]) if window else None,
    )
    error.error_text, error.status = error_text, status or code
    return error


def _read(body: Any) -> tuple[str, str, int | None]:
    """Return the whole error, its message, and the HTTP status that it names."""
    if isinstance(body, bytes):
        text = body[:BODY_BYTES].decode(errors="replace")
        try:
            body = json.loads(text)
        except (ValueError, RecursionError):
            title = re.search(r"(?is)<html\b.*?<title>(.{0,200}?)</title>", text[:4096])
            return text.lower(), title[1] if title else text, None
    whole = json.dumps(body, ensure_ascii=False)[:BODY_BYTES]
    error = body[0] if isinstance(body, list) and body else body
    if isinstance(error, dict):
        error = error.get("error") or error
    if not isinstance(error, dict):
        return whole.lower(), error if isinstance(error, str) else whole, None
    message, code, more = (
        error.get("message") or error.get("detail"),
        error.get("code"),
        error.get("metadata"),
    )
    message = message if isinstance(message, str) else whole
    if isinstance(more, dict) and more.get("raw"):  # OpenRouter passes on its provider's words here.
        message = f"{message}: {more['raw']}"
    return whole.lower(), message, code if isinstance(code, int) and 400 <= code < 600 else None


def _classify(
    endpoint: Endpoint, status: int | None, error_text: str, headers: Mapping[str, str], wait: float | None
) -> tuple[Fault, str]:
    provider, table = endpoint.provider, f"[providers.{endpoint.provider}]"
    if status and status < 400:
        target = quoted(endpoint, headers.get("Location", "another address"))
        return Fault.FINAL, f"It redirects to {target}. If you trust that, correct `base_url` in {table}."
    if status == 413 or _OVERFLOW.search(error_text):
        return Fault.OVERFLOW, ""
    if status == 401 or _BAD_KEY.search(error_text) or (status == 403 and not endpoint.secrets):
        if variables := ", ".join(sorted(endpoint.settings.headers_env.values())):
            also = f", and the key from {endpoint.key_source}" if endpoint.key else ""
            return Fault.FINAL, f"Check {variables}{also}."
        if endpoint.key:
            advice = f"The key came from {endpoint.key_source}."
            return (
                Fault.FINAL,
                f"{advice} Correct it there; a variable wins over `arbiterctl login {provider}`.",
            )
        return Fault.NO_KEY, how_to_set(provider, endpoint.settings.api_key_env)
    if _SPENT.search(error_text) or (status == 402 and wait is None):
        return Fault.FINAL, f"Add credit or raise the spending limit at {provider}, or choose another model."
    if status == 429 and _DAILY_QUOTA.search(error_text):
        return Fault.FINAL, "Its quota for the day is used up. Try again tomorrow, or choose another model."
    if status in (None, 400, 404, 422) and _ABOUT_REASONING_STATE.search(error_text):
        return Fault.NATIVE_REFUSED, ""
    if status in (None, 400, 404) and (_NO_MODEL.search(error_text) or "not_found_error" in error_text):
        fetch = f"Fetch it with `ollama pull {endpoint.model}`, or see" if endpoint.api == "ollama" else "See"
        return Fault.FINAL, f"It has no model {endpoint.model}. {fetch} `arbiterctl models {provider}`."
    if endpoint.api == "chat" and "/v1/responses" in error_text:
        return Fault.FINAL, f'Set `api = "responses"` in {table}.'
    if status in (400, 422) and ABOUT_EFFORT.search(error_text):
        return Fault.FINAL, f"Choose another effort with /effort, or with `effort` in {table}."
    if status in (404, 405):
        return Fault.FINAL, f"Check the model's name ({endpoint.model}), and `base_url` and `api` in {table}."
    if status is None:
        transient = bool(_BUSY.search(error_text)) or not _BAD_REQUEST.search(error_text)
    else:
        transient = status in (402, 408, 409, 429) or (status >= 500 and status != 501)
    transient = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), transient)
    return Fault.TRANSIENT if transient else Fault.FINAL, ""


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("Retry-After", 1)):
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", value := headers.get(name, "").strip()):
            return float(value) * unit
    try:
        date = parsedate_tz(value)
        return max(0, mktime_tz(date) - time.time()) if date else None
    except (ValueError, OverflowError):
        return None


def _wait_in_text(error_text: str) -> float | None:
    """Read a wait such as `"retryDelay": "37s"`, "try again in 1m21.6s" or "retry after 20 seconds"."""
    waits = []
    for duration in _WAIT.findall(error_text):
        seconds = [
            float(number) * scale
            for number, unit in re.findall(r"([0-9]+(?:\.[0-9]+)?) ?([a-z]+)", duration)
            if (scale := next((each for start, each in _WAIT_UNITS.items() if unit.startswith(start)), None))
        ]
        if seconds:
            waits.append(sum(seconds))
    # Gemini rounds `retryDelay` down, and gives the exact wait in its message.
    return max(waits, default=None)
