"""A refusal shows what a model cannot take, and later requests are changed to fit.

A model therefore still answers when its history holds what it cannot take, such as an image or tool calls.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import TypeVar

from arbiterd.providers.apis import efforts, refused_tools
from arbiterd.providers.apis.schemas import UnusableTool, fit_tool
from arbiterd.providers.base import Image, Item, Prompt, Request, Result, Round, ToolSpec
from arbiterd.providers.endpoint import Endpoint, Quirk
from arbiterd.providers.http.faults import ABOUT_EFFORT
from arbiterd.settings.providers import Api

T = TypeVar("T", Prompt, Result)

_UNKNOWN = "(unsupported|not supported|not permitted|extra_forbidden|unrecognized|unknown|not allowed)"
_PATTERNS = {
    Quirk.NO_TOOLS: "does not support tools|tools param requires|enable-auto-tool-choice|support tool use"
    "|(tool|function).(calling|use|calls)\\W+(is|are) not (supported|enabled)|tools\\W+(is|are) not supported",
    Quirk.MAX_COMPLETION_TOKENS: "use\\W+max_completion_tokens",
    Quirk.NO_TEMPERATURE: "temperature",
    Quirk.NO_STREAM_OPTIONS: "stream_options",
    Quirk.NO_CACHE_MARKS: "cache_control|prompt_cache_options",
    Quirk.NO_CACHE_KEY: "prompt_cache_key",
    Quirk.NO_THOUGHTS: "include_thoughts|thinking_config|thinking (budget )?is not (enabled|supported)",
    Quirk.NO_REASONING_SUMMARY: "reasoning.summar|parameter\\W+reasoning'|does not support (thinking|reasoning)",
    Quirk.NO_ENCRYPTED_REASONING: "encrypted content is not supported|param\\W+include",
    Quirk.NEEDS_REASONING: "reasoning_content.{0,80}(passed back|missing)|missing.{0,5}reasoning_content",
    Quirk.NO_REASONING_BACK: f"reasoning(_content)?\\b.{{0,60}}{_UNKNOWN}|{_UNKNOWN}.{{0,80}}reasoning(_content)?\\b"
    "|reasoning_content.{0,5} is included",
    Quirk.NEEDS_SIGNATURES: "missing a.{1,2}thought.signature",
    Quirk.NEEDS_SHORT_IDS: "tool call ids?\\b.{0,100}length (of )?9",
    Quirk.NEEDS_REPLY_TO_RESULTS: "role 'user' after role 'tool'",
}
_OUTPUT_LIMIT = r"max_tokens: \d+ > (\d{3,9})\b"
_ABOUT_IMAGES = r"image|multimodal|\bvision\b"
_NOTICES = {
    Quirk.NO_TOOLS: "{} cannot call tools, so it only chats.",
    Quirk.NO_IMAGES: "{} cannot see images, so it answers without them.",
    Quirk.NO_TEMPERATURE: "{} takes no temperature, so its default is used.",
}
_NOT_SHOWN = "[An image was attached here, but this model cannot be shown it.]"
_MOVED = "[The tool results above came with these images, in this order: {}. The user did not send them.]"
# In these APIs, only a user's message can be relied on to hold images.
_TEXT_ONLY_RESULTS = ("chat", "ollama")
_NOT_ANSWERED = "[Stopped before replying to these results.]"


@dataclass
class LearnedQuirks:
    """This records what one model has refused.

    `images` holds the hashes of refused images, and `tools` the refused tools by name, as they were sent.
    """

    quirks: Quirk = Quirk.NONE
    images: frozenset[int] = frozenset()
    tools: dict[str, ToolSpec] = field(default_factory=dict)
    efforts: frozenset[str] = frozenset()
    max_output: int | None = None

    def __or__(self, other: "LearnedQuirks") -> "LearnedQuirks":
        both = replace(self)
        both.update(other)
        return both

    def update(self, other: "LearnedQuirks") -> None:
        self.quirks |= other.quirks
        self.images |= other.images
        self.tools = self.tools | other.tools
        self.efforts |= other.efforts
        self.max_output = other.max_output or self.max_output

    def after(
        self, error_text: str, endpoint: Endpoint, sent: Request, again: bool
    ) -> "LearnedQuirks | None":
        """Add the quirk that a refusal shows, if any. `again` says that leaving out some images did not help."""
        if endpoint.api == "anthropic" and (quirk := self._anthropic_quirk(error_text, sent)):
            return self | LearnedQuirks(quirk)
        if tools := refused_tools.named_in(error_text, sent.tools):
            return self.without(tools)
        if sent.tools and refused_tools.is_about_a_schema(error_text):
            return None  # The error may quote an argument with a name such as `temperature` or `image`.
        if sent.effort in efforts.NEXT_NEAREST and ABOUT_EFFORT.search(error_text):
            return self | LearnedQuirks(efforts=frozenset([sent.effort]))
        for quirk, pattern in _PATTERNS.items():
            if (
                quirk not in self.quirks
                and _applies(quirk, endpoint, sent)
                and re.search(pattern, error_text)
            ):
                return self | LearnedQuirks(quirk)
        if (limit := re.search(_OUTPUT_LIMIT, error_text)) and int(limit[1]) != self.max_output:
            return self | LearnedQuirks(max_output=int(limit[1]))
        shown = [item for item in sent.items if item.images]
        if shown and re.search(_ABOUT_IMAGES, error_text):
            suspects = shown if again else shown[-1:]
            return self | LearnedQuirks(
                images=frozenset(hash(each.data) for item in suspects for each in item.images)
            )
        return None

    def _anthropic_quirk(self, error_text: str, sent: Request) -> Quirk:
        """These errors also read like the refusal of a tool or of an effort, so they are looked for first."""
        if "eager_input_streaming" in error_text:
            return Quirk.NO_EAGER_STREAMING & ~self.quirks
        if "between_tools" in error_text and sent.effort == "none":
            return Quirk.NEEDS_BETWEEN_TOOLS & ~self.quirks
        return Quirk.NONE

    def _nearest_effort(self, effort: str | None) -> str | None:
        while effort in self.efforts:
            effort = efforts.NEXT_NEAREST[effort]
        return effort

    def without(self, tools: Sequence[ToolSpec]) -> "LearnedQuirks":
        return self | LearnedQuirks(tools={tool.name: tool for tool in tools})

    def fit(self, request: Request, api: Api) -> Request:
        items, effort = request.items, self._nearest_effort(request.effort)
        if self.images or Quirk.NO_IMAGES in self.quirks:
            items = [self._without_images(item) for item in items]
        if Quirk.NO_TOOLS in self.quirks:
            return replace(request, items=_calls_as_text(items), tools=(), effort=effort)
        if api in _TEXT_ONLY_RESULTS and _has_images(items):
            items = _result_images_as_prompts(items)
        if Quirk.NEEDS_REPLY_TO_RESULTS in self.quirks:
            items = list(_results_answered(items))
        tools = tuple([each for each in self._fit_tools(request, api) if isinstance(each, ToolSpec)])
        return replace(request, items=items, tools=tools, effort=effort)

    def _fit_tools(self, request: Request, api: Api) -> list[ToolSpec | UnusableTool]:
        fitted = [fit_tool(tool, api) for tool in request.tools]
        if not self.tools:
            return fitted
        why = "the server refused its schema or takes no more tools"
        return [
            UnusableTool(each.name, why) if self.tools.get(each.name) == each else each for each in fitted
        ]

    def notices(self, endpoint: Endpoint, request: Request, sent: Request) -> list[str]:
        """Return the notices that tell the user how `fit` changed `request` into `sent`."""
        quirks = (quirk for quirk in _NOTICES if quirk in self.quirks and _is_used(quirk, request))
        notices = [_NOTICES[quirk].format(endpoint.id) for quirk in quirks]
        if (effort := sent.effort) != request.effort:
            notices.append(f"{endpoint.id} does not take the effort {request.effort}, so {effort} is used.")
        if Quirk.NO_TOOLS in self.quirks or len(sent.tools) == len(request.tools):
            return notices
        names_by_reason: dict[str, list[str]] = {}
        for each in self._fit_tools(request, endpoint.api):
            if isinstance(each, UnusableTool):
                names_by_reason.setdefault(each.reason, []).append(each.name)
        for reason, names in names_by_reason.items():
            notices.append(f"{endpoint.id} is not offered {', '.join(names)}, because {reason}.")
        return notices

    def _without_images(self, item: Item) -> Item:
        if not any(map(self._is_refused, item.images)):
            return item
        if isinstance(item, Prompt):
            return replace(self._with_stand_in(item), encoded_for="")
        return replace(item, results=tuple(map(self._with_stand_in, item.results)), encoded_for="")

    def _with_stand_in(self, source: T) -> T:
        kept = tuple(each for each in source.images if not self._is_refused(each))
        if len(kept) == len(source.images):
            return source
        if isinstance(source, Prompt):
            return replace(source, preface=f"{_NOT_SHOWN}\n\n{source.preface}", images=kept)
        return replace(source, text=f"{_NOT_SHOWN}\n\n{source.text}", images=kept)

    def _is_refused(self, image: Image) -> bool:
        return Quirk.NO_IMAGES in self.quirks or hash(image.data) in self.images


def _has_images(items: Sequence[Item]) -> bool:
    return any(map(attrgetter("images"), items))  # On a long history, this is twice as quick as a generator.


def _is_used(quirk: Quirk, request: Request) -> bool:
    """Say whether the request has what one of the quirks in `_NOTICES` takes away."""
    if quirk is Quirk.NO_IMAGES:
        return _has_images(request.items)
    if quirk is Quirk.NO_TOOLS:
        return bool(request.tools) or any(isinstance(item, Round) and item.results for item in request.items)
    return request.temperature is not None


def _applies(quirk: Quirk, endpoint: Endpoint, sent: Request) -> bool:
    match quirk:
        case Quirk.NO_TOOLS | Quirk.NO_TEMPERATURE:
            return _is_used(quirk, sent)
        case Quirk.NO_CACHE_MARKS:
            return True
        case Quirk.NO_CACHE_KEY:
            return bool(sent.cache_key)
        case Quirk.NO_THOUGHTS:
            return Quirk.GEMINI in endpoint.quirks
        case Quirk.NO_REASONING_SUMMARY | Quirk.NO_ENCRYPTED_REASONING:
            return endpoint.api == "responses"
        case _:
            return endpoint.api == "chat"


def _calls_as_text(items: Sequence[Item]) -> list[Item]:
    """The template of a model without tools drops tool messages, or fails on them."""
    told: list[Item] = []
    for item in items:
        if isinstance(item, Round) and item.results:
            calls = [f"[Ran {each.call.name} {each.call.arguments}]" for each in item.results]
            outputs = [f"[Output of {each.call.name}]\n{each.text}" for each in item.results]
            told += [Round("\n".join([item.text, *calls]).strip()), Prompt("\n\n".join(outputs), item.images)]
        else:
            _append(told, item)
    return told


def _result_images_as_prompts(items: Sequence[Item]) -> list[Item]:
    """Move the images of each round's results into a user's message that follows the round."""
    moved: list[Item] = []
    for item in items:
        if isinstance(item, Round) and item.images:
            calls = ", ".join(each.call.name for each in item.results for _ in each.images)
            results = tuple(replace(each, images=()) for each in item.results)
            moved += [
                replace(item, results=results, encoded_for=""),
                Prompt(_MOVED.format(calls), item.images),
            ]
        else:
            _append(moved, item)
    return moved


def _append(items: list[Item], item: Item) -> None:
    """Add an item. Two prompts in a row are joined, since many chat templates refuse them."""
    if isinstance(item, Prompt) and items and isinstance(last := items[-1], Prompt):
        items[-1] = Prompt(f"{last.text}\n\n{item.text}", last.images + item.images)
    else:
        items.append(item)


def _results_answered(items: Sequence[Item]) -> Iterator[Item]:
    after_results = False
    for item in items:
        if after_results and isinstance(item, Prompt):
            yield Round(_NOT_ANSWERED)
        yield item
        after_results = isinstance(item, Round) and bool(item.results)
