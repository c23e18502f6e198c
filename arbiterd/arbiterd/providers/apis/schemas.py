"""Rewrites a tool's JSON Schema, however odd, into a form that providers accept.

Providers each take a different part of JSON Schema, and one refused tool fails the whole request. So only what
all of them take is kept: `type`, `description`, `default`, `properties`, `required`, `items`, an `enum` of strings
and, below the root, `anyOf`. References are inlined. Other constraints go into the description, where the model
still reads them. The result may allow more than the original, since the tool checks its own arguments.
"""

import json
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from arbiterd.providers.base import ToolSpec
from arbiterd.providers.http.stream import valid_unicode
from arbiterd.settings.providers import Api

Schema = dict[str, Any]

_MOST_PARTS = 5000  # This bounds the work on references that multiply as they are inlined.
_MOST_DEPTH = 10
_MOST_HINT_CHARS = 1000
_MOST_REMEMBERED = 2000
_TYPE_OF = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    dict: "object",
    list: "array",
    type(None): "null",
}
_IMPLIED_TYPES = {
    "object": ("properties", "additionalProperties", "patternProperties", "required"),
    "array": ("items", "prefixItems"),
}
_HINTS = (
    *("format", "pattern", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
)
_PLAIN_TYPES = [{"type": name} for name in ("string", "number", "boolean", "object")]
# Kimi and Gemini want a type everywhere, so they are told "any value" as a list of types.
_ANY_WITH_TYPES = {"anyOf": [*_PLAIN_TYPES, {"type": "array", "items": {"anyOf": _PLAIN_TYPES}}]}


@dataclass(frozen=True)
class UnusableTool:
    """A tool that cannot be offered. `reason` follows "because" in a notice."""

    name: str
    reason: str


class _TooLarge(Exception):
    pass


_remembered: dict[tuple[str, Api], tuple[ToolSpec, ToolSpec | UnusableTool]] = {}


def fit_tool(tool: ToolSpec, api: Api) -> ToolSpec | UnusableTool:
    """Return the tool as this API takes it. The work is done once for as long as the tool stays the same."""
    given, fitted = _remembered.get((tool.name, api), (None, None))
    if fitted is None or (given is not tool and given != tool):
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        fitted = _fit_tool(tool, api)
        _remembered[tool.name, api] = (tool, fitted)
    return fitted


def _fit_tool(tool: ToolSpec, api: Api) -> ToolSpec | UnusableTool:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", tool.name):
        return UnusableTool(valid_unicode(tool.name[:100]), "providers do not take its name")
    try:
        parameters = _Rewriter(tool.parameters, needs_types=api in ("chat", "ollama")).root()
    except (_TooLarge, RecursionError):
        return UnusableTool(tool.name, "its schema is too large")
    for name in parameters["properties"] if api == "anthropic" else ():
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name):
            return UnusableTool(tool.name, f"Anthropic's API does not take an argument named {name[:100]!r}")
    return ToolSpec(tool.name, valid_unicode(tool.description), parameters)


class _Rewriter:
    """In its methods, `within` holds the references that are being inlined, so that a cycle can be cut."""

    def __init__(self, document: object, needs_types: bool) -> None:
        self._document = document
        self._any: Schema = _ANY_WITH_TYPES if needs_types else {}
        self._parts = 0

    def root(self) -> Schema:
        """No provider takes a choice at the root, so one object gets the properties of all the alternatives."""
        choices = self._alternatives(self._document, frozenset("#"))
        objects = [each for each in choices if "object" in (_types(each[0]) or ["object"])]
        fitted = [self._object(schema, within, 0) for schema, within in objects]
        variants: dict[str, list[Schema]] = {}
        for each in fitted:
            for name, schema in each.get("properties", {}).items():
                variants.setdefault(name, []).append(schema)
        root: Schema = {
            "type": "object",
            "properties": {name: _any_of(each) for name, each in variants.items()},
        }
        needs = [each.get("required", []) for each in fitted]
        if always := [name for name in variants if all(name in each for each in needs)]:
            root["required"] = always
        if len(groups := dict.fromkeys(" and ".join(each) for each in needs)) > 1 and all(groups):
            root["description"] = f"Give {', or '.join(groups)}."
        return root

    def _fit(self, schema: object, within: frozenset[str], depth: int) -> Schema:
        fitted = []
        descriptions: list[object] = []
        for choice, references in self._alternatives(schema, within):
            if choice.get("description") in descriptions:  # Each alternative inherits the outer description.
                choice = choice | {"description": ""}
            descriptions.append(choice.get("description"))
            typed = [self._typed(choice, name, references, depth) for name in _types(choice)]
            for n, each in enumerate(typed or self._any.get("anyOf") or [{}]):
                description = _description(choice, each) if n == 0 else ""
                fitted.append(each | {"description": description} if description else each)
        return _any_of(fitted) if fitted else self._any

    def _typed(self, schema: Schema, name: str, within: frozenset[str], depth: int) -> Schema:
        fitted: Schema = {"type": name}
        if name == "object" and depth < _MOST_DEPTH:
            fitted = self._object(schema, within, depth)
        elif name == "array":
            listed = [*_list(schema.get("prefixItems")), *_list(schema.get("items"))]
            items = {"anyOf": listed} if listed else schema.get("items")
            fitted["items"] = self._fit(items, within, depth + 1) if depth < _MOST_DEPTH else self._any
        elif name == "string":
            strings = [valid_unicode(each) for each in _values(schema) if isinstance(each, str)]
            if strings and all(strings):  # Gemini refuses an empty string here.
                fitted["enum"] = list(dict.fromkeys(strings))
        default = schema.get("default")
        if (
            _is_plain(default)
            and _TYPE_OF[type(default)] == name
            and default in fitted.get("enum", [default])
        ):
            fitted["default"] = default
        return fitted

    def _object(self, schema: Schema, within: frozenset[str], depth: int) -> Schema:
        given = {name: each for name, each in _dict(schema.get("properties")).items() if each is not False}
        required = dict.fromkeys(name for name in _list(schema.get("required")) if isinstance(name, str))
        given |= {name: True for name in required if name not in given}
        fitted: Schema = {"type": "object"}
        if given:  # llama.cpp reads empty `properties` as an object that must stay empty.
            fitted["properties"] = {
                valid_unicode(name): self._fit(each, within, depth + 1) for name, each in given.items()
            }
        if required:
            fitted["required"] = list(dict.fromkeys(map(valid_unicode, required)))
        return fitted

    def _alternatives(self, schema: object, within: frozenset[str]) -> list[tuple[Schema, frozenset[str]]]:
        """Return the forms that a value may take, each without `$ref`, `allOf`, `anyOf` and `oneOf`."""
        self._count(1)
        if not isinstance(schema, dict):
            return [] if schema is False else [({}, within)]
        groups = [self._alternatives(each, within) for each in _list(schema.get("allOf"))]
        if isinstance(reference := schema.get("$ref"), str):
            target = self._look_up(reference)
            if reference in within:
                groups.append([({"type": _types(_dict(target))}, within)])
            else:
                groups.append(self._alternatives(target, within | {reference}))
        for keyword in ("anyOf", "oneOf"):
            groups.append(
                [form for each in _list(schema.get(keyword)) for form in self._alternatives(each, within)]
            )
        forms = [(schema, within)]
        for group in filter(None, groups):
            self._count(len(forms) * len(group))
            forms = [(_merged(one, other), seen | more) for one, seen in forms for other, more in group]
        return forms

    def _look_up(self, reference: str) -> object:
        """Return what a reference within this document points to. Any other stands for any value."""
        found = self._document if reference.partition("/")[0] == "#" else None
        for step in unquote(reference).split("/")[1:]:
            children = (
                {str(n): each for n, each in enumerate(found)} if isinstance(found, list) else _dict(found)
            )
            found = children.get(step.replace("~1", "/").replace("~0", "~"))
        return found

    def _count(self, parts: int) -> None:
        self._parts += parts
        if self._parts > _MOST_PARTS:
            raise _TooLarge


def _merged(outer: Schema, inner: Schema) -> Schema:
    """Combine two schemas that both apply. The inner one wins a conflict, since it is the more specific."""
    merged = {
        key: value for key, value in (outer | inner).items() if key not in ("$ref", "allOf", "anyOf", "oneOf")
    }
    first, second = _dict(outer.get("properties")), _dict(inner.get("properties"))
    if first and second:
        both = {name: {"allOf": [first[name], each]} for name, each in second.items() if name in first}
        merged["properties"] = first | second | both
    if "required" in merged:
        merged["required"] = [*_list(outer.get("required")), *_list(inner.get("required"))]
    if texts := [text for each in (outer, inner) if isinstance(text := each.get("description"), str)]:
        merged["description"] = " ".join(dict.fromkeys(texts))
    return merged


def _any_of(schemas: list[Schema]) -> Schema:
    """Join alternatives. Kimi and Gemini take nothing beside `anyOf`, so descriptions stay inside, each once."""
    distinct: dict[str, Schema] = {}
    described = set()
    for each in (form for schema in schemas for form in schema.get("anyOf", [schema])):
        bare = {key: value for key, value in each.items() if key != "description"}
        choice = distinct.setdefault(repr(bare), bare)
        if (description := each.get("description")) and description not in described:
            earlier = choice.get("description")
            choice["description"] = f"{earlier} or {description}" if earlier else description
            described.add(description)
    choices = list(distinct.values())
    return choices[0] if len(choices) == 1 else {"anyOf": choices}


def _types(schema: Schema) -> list[str]:
    """Return the types that are stated, or else implied. None at all means any value."""
    stated = schema.get("type")
    names = [str(each).lower() for each in (stated if isinstance(stated, list) else [stated])]
    found = (
        [name for name in names if name in _TYPE_OF.values()]
        or [_TYPE_OF[type(each)] for each in _values(schema)]
        or [name for name, keywords in _IMPLIED_TYPES.items() if any(each in schema for each in keywords)]
    )
    return sorted(dict.fromkeys(found), key=lambda name: name == "null")


def _description(schema: Schema, fitted: Schema) -> str:
    """Return the description, followed by the constraints that `fitted` lacks."""
    hints = {keyword: schema[keyword] for keyword in _HINTS if keyword in schema}
    if (values := _values(schema)) and values != fitted.get("enum"):
        hints["one of"] = values
    if schema.get("default") is not None and "default" not in fitted:
        hints["default"] = schema["default"]
    if other_values := _dict(schema.get("additionalProperties")):
        hints["values"] = other_values
    hint = ", ".join(f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in hints.items())
    text = given if isinstance(given := schema.get("description"), str) else ""
    return valid_unicode(f"{text} ({hint[:_MOST_HINT_CHARS]})".lstrip() if hint else text)


def _values(schema: Schema) -> list[Any]:
    return [schema["const"]] if "const" in schema else _list(schema.get("enum"))


def _is_plain(value: object) -> bool:
    """Say whether every JSON encoder takes the value as it is."""
    return (isinstance(value, int) and abs(value) < 2**53) or (isinstance(value, str) and value.isascii())


def _list(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []


def _dict(value: object) -> Schema:
    return value if isinstance(value, dict) else {}
