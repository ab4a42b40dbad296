"""Runs `apr code` in a small project, on a model that says what the test tells it to."""

import json
from pathlib import Path

from support.models import read_metadata
from support.server import Script


def calls(name, **arguments):
    """The text with which a model calls a tool."""
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def runs(command):
    return calls("run_command", command=command)


def edits(path, old, new):
    return calls("edit_file", path=path, old_text=old, new_text=new)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Coder:
    def __init__(self, apr, model, folder):
        self.apr, self.model = apr, model
        self.project, self.trace = folder / "project", folder / "trace.jsonl"
        self.project.mkdir()
        self.notes = self.project / "notes.txt"
        self.notes.write_text("one\ntwo\nthree\n")

    def arguments(self, *replies):
        """Makes the model say the replies and then "Done.", and returns the command line."""
        self.script = Script(self.apr, *replies, "Done.")
        return ["code", "--model", self.model, "--project", self.project, "--emit-trace", self.trace]

    def __call__(self, *replies, flags=(), **options):
        return self.apr(*self.arguments(*replies), "-p", "Go", *flags, **options)

    def events(self, kind):
        lines = self.trace.read_text().split("\n")[:-1] if self.trace.exists() else []
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    def results(self, field="text"):
        return [event[field] for event in self.events("tool")]

    def prompts(self):
        return self.script.prompts(read_metadata(self.model)["tokenizer.ggml.tokens"])
