"""What an answer covers. Answers are stored and compared as these keys, never as sentences.

A sentence is ambiguous, since a program chooses the names in it: it can call a file `x in an install`.
Sentences serve only where people read or type them, as in `warden trust --allow 'change .envrc'`.
"""

import re
from typing import Literal

from msgspec import Struct

Topic = Literal[
    "read",
    "read in install",
    "unmasked",
    "change",
    "worktree",
    "rule",
    "project rule",
    "connect",
    "login",
    "login in install",
    "mcp server",
    "secret exec",
    "tool",
    "unkept delete",
    "unknown",
]


class ConsentKey(Struct, frozen=True, omit_defaults=True):
    topic: Topic
    targets: tuple[str, ...]  # Paths as `wording.short` gives them, `host:port`, names or a command.
    effect: str = ""  # For a rule or a tool call: read, write, run and so on.
    digest: str = ""  # Ties the answer to one content, password or program.

    def __str__(self) -> str:
        form, _, separator = _SPELLINGS[self.topic]
        if self.topic == "tool":
            return ", ".join(form.format(effect=self.effect, target=each).strip() for each in self.targets)
        text = form.format(effect=self.effect, target=separator.join(self.targets))
        if not self.digest:
            return text
        return (
            f"{text} with its password ({self.digest})"
            if self.topic == "connect"
            else f"{text} ({self.digest})"
        )


_EFFECT = r"(?P<effect>read|write|delete|execute|send|buy|run)"
_PLACE = r"\S+:\d+"

# How each topic is spelled, the pattern that reads it back, and what stands between several targets.
# The first pattern that fits a sentence counts.
_SPELLINGS: dict[Topic, tuple[str, str, str]] = {
    "tool": ("tool: {effect} {target}", rf"tool: {_EFFECT}(?: |$)(?P<target>.*)", ""),
    "rule": ("{effect} under the rule `{target}`", rf"{_EFFECT} under the rule `(?P<target>.*)`", ""),
    "project rule": (
        "{effect} under the project's rule `{target}`",
        rf"{_EFFECT} under the project's rule `(?P<target>.*)`",
        "",
    ),
    "read in install": ("read {target} in an install", r"read (?P<target>.+) in an install", ""),
    "read": ("read {target}", r"read (?P<target>.+)", ""),
    "unmasked": ("open {target} unmasked", r"open (?P<target>.+) unmasked", ""),
    "change": ("change {target}", r"change (?P<target>.+?)(?: \((?P<digest>[0-9a-f]{16})\))?", ""),
    "worktree": ("write {target}", r"write (?P<target>.+)", ""),
    "connect": (
        "connect {target}",
        rf"connect (?P<target>{_PLACE}(?:, {_PLACE})*)(?: with its password \((?P<digest>[0-9a-f]+)\))?",
        ", ",
    ),
    "login in install": (
        "use your login for {target} in an install",
        r"use your login for (?P<target>\S+) in an install",
        "",
    ),
    "login": ("use your login for {target}", r"use your login for (?P<target>\S+)", ""),
    "mcp server": (
        "start the MCP server {target}",
        r"start the MCP server (?P<target>.*) \((?P<digest>[0-9a-f]+)\)",
        "",
    ),
    "secret exec": ("secret_exec {target}", r"secret_exec (?P<target>.+)", ""),
    "unkept delete": ("delete without undo {target}", r"delete without undo (?P<target>on a full disk)", ""),
    "unknown": ("{target}", r"(?P<target>.*)", ""),
}


def parse(sentence: str) -> ConsentKey:
    """The key that a sentence spells. Its topic is "unknown" if Warden asks no such question."""
    matches = ((topic, re.fullmatch(row[1], sentence, re.DOTALL)) for topic, row in _SPELLINGS.items())
    topic, parts = next((topic, match.groupdict("")) for topic, match in matches if match)
    effect, separator = parts.get("effect", ""), _SPELLINGS[topic][2]
    if topic == "tool" and effect != "run":  # One call may name several files.
        separator = f", tool: {effect} "
    targets = parts["target"].split(separator) if separator else [parts["target"]]
    return ConsentKey(topic, tuple(targets), effect, parts.get("digest", ""))
