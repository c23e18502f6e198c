"""Tools of any shape, and what each server is offered of them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from arbiter_protocol.methods.conversations import Create, History
from arbiter_protocol.methods.turns import Send, Wait
from arbiterd.providers.apis.quirks import LearnedQuirks
from arbiterd.providers.apis.schemas import fit_tool
from arbiterd.providers.base import ModelError, ToolSpec
from arbiterd.tools.base import Tool
from arbiterd.tools.toolbox import Toolbox
from tests.support.adapters import APIS, WEATHER, Heard, ask, body, dialect, endpoint, hello
from tests.support.in_process import running
from tests.support.script import Fail, Refused, Say
from tests.support.tool_rules import check_tools

NAMES = st.sampled_from(["a", "b", "", "$filter", "type", "properties", "é" * 70, "\ud800"])
SCALARS = st.sampled_from(
    [None, True, False, 0, -1.5, 2**70, float("nan"), "", "a", "\udfff", "(?<=x", [], {}]
)
TYPES = st.sampled_from(
    ["string", "integer", "number", "boolean", "null", "array", "object", "OBJECT", "any"]
)
REFERENCES = st.sampled_from(
    ["#", "#/$defs/a", "#/$defs/b", "#/properties/a", "#/anyOf/0", "#/x/y", "#a", "https://a.invalid/s", ""]
)


def schemas_of(inner):
    named, listed = st.dictionaries(NAMES, inner, max_size=3), st.lists(inner, max_size=3)
    keywords = {
        "type": TYPES | st.lists(TYPES, max_size=3),
        "$ref": REFERENCES,
        "required": st.lists(NAMES | SCALARS, max_size=3),
        "enum": st.lists(SCALARS, max_size=3),
        "items": inner | listed,
        **dict.fromkeys(["properties", "$defs", "patternProperties"], named),
        **dict.fromkeys(["anyOf", "oneOf", "allOf", "prefixItems"], listed),
        **dict.fromkeys(["additionalProperties", "not", "if"], inner),
        **dict.fromkeys(["const", "default", "description", "pattern", "exclusiveMinimum"], SCALARS),
    }
    fitting = [st.tuples(st.just(name), values) for name, values in keywords.items()]
    any_value = st.tuples(st.sampled_from(list(keywords)), SCALARS)
    return st.lists(st.one_of(*fitting, any_value), min_size=1, max_size=4).map(dict)


SCHEMAS = st.recursive(SCALARS | st.fixed_dictionaries({"type": TYPES}), schemas_of, max_leaves=15)


@settings(max_examples=120)
@given(SCHEMAS, SCHEMAS)
def test_any_schema_gives_a_request_that_every_strict_server_accepts(root, argument):
    wrapped = {"properties": {"a": argument}, "$defs": {"a": root, "b": argument}}
    request = hello(tools=(ToolSpec("odd", "\ud800", root), WEATHER, ToolSpec("wrapped", "", wrapped)))
    for api in APIS:
        offered = dialect(api).read(body(endpoint(api), LearnedQuirks().fit(request, api))).tools
        notices = " ".join(LearnedQuirks().notices(endpoint(api), request, LearnedQuirks().fit(request, api)))
        assert WEATHER.name in offered
        assert all((name in offered) != (name in notices) for name in ("odd", "wrapped"))


@pytest.mark.parametrize(
    ("api", "schema"),
    [
        ("chat", {"type": "object", "properties": {"action": {"enum": ["add", "list"]}}}),
        ("anthropic", {"type": "object", "properties": {}, "anyOf": [{"required": ["a"]}]}),
        ("responses", {"type": "object", "properties": {"paths": {"type": "array"}}}),
    ],
)
def test_the_strict_servers_refuse_what_the_real_ones_do(api, schema):
    with pytest.raises(Refused):
        check_tools(api, [("f", schema)])


def test_a_fitted_schema_still_tells_the_model_what_it_did(api):
    node = {
        "type": "object",
        "properties": {"children": {"type": "array", "items": {"$ref": "#/$defs/node"}}},
    }
    schema = {
        "$defs": {"node": node},
        "properties": {
            "tree": {"$ref": "#/$defs/node", "description": "The tree."},
            "level": {"enum": [1, 2]},
            "mode": {"enum": ["a", "b"], "default": "a"},
            "note": {"type": ["string", "null"], "maxLength": 5, "description": "Short."},
        },
        "required": ["tree"],
        "oneOf": [
            {"properties": {"url": {"type": "string"}}, "required": ["url"]},
            {"properties": {"path": {"type": "string"}}, "required": ["path"]},
        ],
    }
    fitted = fit_tool(ToolSpec("f", "", schema), api).parameters
    assert (fitted["required"], fitted["description"]) == (["tree"], "Give tree and url, or tree and path.")
    assert fitted["properties"] == {
        "tree": {
            "type": "object",
            "properties": {"children": {"type": "array", "items": {"type": "object"}}},
            "description": "The tree.",
        },
        "level": {"type": "integer", "description": "(one of: [1, 2])"},
        "mode": {"type": "string", "enum": ["a", "b"], "default": "a"},
        "note": {"anyOf": [{"type": "string", "description": "Short. (maxLength: 5)"}, {"type": "null"}]},
        "url": {"type": "string"},
        "path": {"type": "string"},
    }
    call = {"tree": {"children": [{"children": []}]}, "note": None, "path": "a", "level": 2}
    assert Draft202012Validator(schema).is_valid(call) and Draft202012Validator(fitted).is_valid(call)


def test_alternatives_of_one_type_each_keep_their_constraints(api):
    properties = {
        "level": {"description": "The level.", "anyOf": [{"const": 1}, {"const": 2}, {"const": 3}]},
        "to": {"anyOf": [{"type": "string", "format": "email"}, {"type": "string", "format": "uri"}]},
    }
    assert fit_tool(ToolSpec("f", "", {"properties": properties}), api).parameters["properties"] == {
        "level": {
            "type": "integer",
            "description": "The level. (one of: [1]) or (one of: [2]) or (one of: [3])",
        },
        "to": {"type": "string", "description": '(format: "email") or (format: "uri")'},
    }


async def test_a_tool_that_cannot_be_fitted_is_named_and_the_rest_are_offered(home, model, models):
    home.configure(provider='api = "anthropic"')
    doubling = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}
    endless = {}
    for _ in range(5000):
        endless = {"anyOf": [endless]}
    odd = {
        "huge": {"$defs": doubling, "$ref": "#/$defs/d0"},
        "deep": endless,
        "odata": {"properties": {"$filter": {"type": "string"}}},
        "9 lives": {},
    }
    sink = Heard()
    await ask(
        models, hello(tools=(*(ToolSpec(name, "", each) for name, each in odd.items()), WEATHER)), sink=sink
    )
    assert [seen.tools for seen in model.requests] == [[WEATHER.name]]
    assert all(name in " ".join(sink.notices) for name in [*odd, "$filter"])


TOOLS = tuple(ToolSpec(f"tool{n}", "", {"properties": {"temperature": {"type": "number"}}}) for n in range(8))


@pytest.mark.parametrize(
    ("said", "most_requests"),
    [
        ("tools.{}.custom.input_schema: JSON schema is invalid", 2),
        ("Invalid schema for function 'tool5' at temperature. param: tools[{}].function.parameters", 2),
        ("Invalid value at 'tools[0].function_declarations[{}].parameters'", 2),
        ("tools.function.parameters is not a valid moonshot flavored json schema", 9),
    ],
    ids=["anthropic", "openai", "gemini", "kimi"],
)
async def test_a_tool_that_a_server_still_refuses_costs_only_itself(said, most_requests, home, model, models):
    def respond(seen):
        is_refused = "tool5" in seen.tools and b"mended" not in seen.raw
        return (
            Fail(400, said.format(seen.tools.index("tool5"))) if is_refused else Say("fine", prompt_tokens=1)
        )

    home.configure(provider="input_price = 1000000")
    model.respond, sink = respond, Heard()
    reply = await ask(models, hello(tools=TOOLS, temperature=0.3), sink=sink)
    assert (sink.said, len(model.requests)) == ("fine", most_requests)
    assert reply.usage.cost == sum("tool5" not in seen.tools for seen in model.requests)
    await ask(models, hello(tools=TOOLS, temperature=0.3), sink=sink)
    assert len(model.requests) == most_requests + 1 and "temperature" in model.requests[-1].body
    assert model.requests[-1].tools == [each.name for each in TOOLS if each.name != "tool5"]
    assert ["tool5" in each for each in sink.notices] == [True]
    await ask(models, hello(tools=(ToolSpec("tool5", "mended", {}),)))
    assert model.requests[-1].tools == ["tool5"]


async def test_tools_past_a_servers_limit_are_named_and_a_refusal_of_all_is_reported(model, models):
    too_many = Fail(
        400, "Invalid 'tools': array too long. Expected an array with maximum length 6, but got 8."
    )
    model.respond, sink = lambda seen: too_many if len(seen.tools) > 6 else Say("fine"), Heard()
    await ask(models, hello(tools=TOOLS), sink=sink)
    assert len(model.requests[-1].tools) == 6 and "tool6, tool7" in sink.notices[0]
    model.respond = lambda seen: Fail(400, "JSON schema conversion failed")
    with pytest.raises(ModelError, match="conversion failed"):
        await ask(models, hello(tools=TOOLS))


async def test_our_own_tools_are_all_offered_with_a_type_for_each_argument(chat, model):
    assert (await chat.turn("hi")).state == "complete"
    assert not [each.text for each in await chat.history() if each.role == "notice"]
    functions = {each["function"]["name"]: each["function"] for each in model.requests[0].body["tools"]}
    for name in ("memory", "todo"):
        choices = [each for each in functions[name]["parameters"]["properties"].values() if "enum" in each]
        assert choices and all(each["type"] == "string" for each in choices), json.dumps(functions[name])


async def test_odd_tools_cost_no_turn_and_one_that_is_left_out_is_named_once(home, model, monkeypatch):
    async def offer(*arguments, **fields):
        specs = [ToolSpec("vast", "", {"properties": {"n": {"maximum": 2**70}}}), ToolSpec("9 lives", "", {})]
        return {each.name: Tool(each, "mcp", None) for each in specs}

    monkeypatch.setattr(Toolbox, "offer", offer)
    async with running(home) as daemon:
        chat = (await daemon.ask(Create(cwd=str(home.work)))).id
        for _ in range(2):
            sent = await daemon.ask(Send(chat, "hi"))
            assert (await daemon.ask(Wait(chat, sent.turn_id))).state == "complete"
        [notice] = [each.text for each in (await daemon.ask(History(chat))).entries if each.role == "notice"]
    assert "9 lives" in notice and model.requests[-1].tools == ["vast"]
