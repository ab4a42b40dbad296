"""Conversations for chat templates, and jinja2 set up as transformers sets it up."""

import json
from datetime import datetime

import jinja2
import jinja2.ext
import jinja2.sandbox


class Generation(jinja2.ext.Extension):
    tags = frozenset(["generation"])

    def parse(self, parser):
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(["name:endgeneration"], drop_needle=True))


def reject(message):
    raise jinja2.TemplateError(message)


def to_json(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def reference_template(source):
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = to_json
    environment.globals |= {"raise_exception": reject, "strftime_now": lambda form: datetime.now().strftime(form)}
    return environment.from_string(source)


def says(role, content, **more):
    return {"role": role, "content": content, **more}


def call(identifier, name, **arguments):
    return {"id": identifier, "type": "function", "function": {"name": name, "arguments": arguments}}


def tool(name, description, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


TOOLS = [
    tool(
        "weather",
        ' The "forecast" for <city> & région ',
        city={"type": "string", "description": "Such as 東京\n"},
        unit={"type": ["string", "null"], "enum": ["°C", "it's °F"], "default": None},
        days={"type": "integer", "description": "How many", "minimum": 0.5, "exclusive": True},
    ),
    tool("search", "Finds things", words={"type": "array", "description": "All of", "items": {"type": "string"}}),
    tool("clock", "Tells the time", zone={"type": "string", "description": "Its name"}),
]

ASK = says("user", " What's the weather in Zürich? 😀\n")
FORECAST = call("call00001", "weather", city='Zürich\t"old" town', days=3, exact=True, unit=None)
SEARCH = call("call00002", "search", words=["a", "b's"], where={"near": [1.5, 1e-7]})
ONE_CALL = [ASK, says("assistant", "", tool_calls=[FORECAST]), says("tool", '{"c": 21}', tool_call_id="call00001")]

CONVERSATIONS = {
    "one turn": [ASK],
    "system": [says("system", "Be brief.\n"), ASK],
    "three turns": [ASK, says("assistant", "Sunny."), says("user", "Sure?"), says("assistant", "\nYes. "), ASK],
    "think tags": [ASK, says("assistant", "<think>\nHmm.\n</think>\n\nSunny."), says("user", "")],
    "reasoning": [ASK, says("assistant", "Sunny.", reasoning_content="\nHmm.\n")],
    "one call": ONE_CALL,
    "after a call": [says("system", "Use tools."), *ONE_CALL, says("assistant", "21 °C."), says("user", "Thanks")],
    "two calls": [
        ASK,
        says("assistant", "Looking.", reasoning_content="Two things.", tool_calls=[FORECAST, SEARCH]),
        says("tool", "21", tool_call_id="call00001", name="weather"),
        says("tool", "none\nfound", tool_call_id="call00002", name="search"),
    ],
    "late system": [ASK, says("system", "Be brief."), ASK],
}
