"""Actions and paths in the person's words."""

from collections.abc import Collection

from warden.base.folders import within
from warden.policy.action import Action, Context
from warden.policy.consent_key import ConsentKey
from warden.policy.hosts import join


def short(path: str, context: Context) -> str:
    if path.startswith(context.project + "/"):
        name = path[len(context.project) + 1 :]
        return f"./{name}" if name.startswith("~") else name
    return "~" + path[len(context.home) :] if within(path, context.home) else path


def _quoted(word: str) -> str:
    """For the person's shell: the program chose this name, and the hint may be pasted."""
    if word.startswith("~/"):
        return "~/" + _quoted(word[2:])
    plain = word.isascii() and all(letter.isalnum() or letter in "_-./:@+" for letter in word)
    return word if plain else "'" + word.replace("'", "'\\''") + "'"


def allow_hint(key: ConsentKey) -> str:
    return f"to allow it in this project: warden trust --allow {_quoted(str(key))}"


def forget_hint(key: ConsentKey) -> str:
    return f"to be asked again: warden trust --forget {_quoted(str(key))}"


def flag_hint(flag: str, value: str, context: Context) -> str:
    return f"to allow it: warden --{flag} {_quoted(value)} -- {context.program or '...'}"


def deed(action: Action, context: Context) -> tuple[str, str]:
    """A verb and its object, as in `read` and `~/.ssh/id_rsa`."""
    if action.kind == "mcp":
        return "start the MCP server", f"{action.tool}: {action.command}"
    if action.command:
        return "run", f"`{action.command}`"
    if action.host:
        return ("connect to", join(action.host, action.port)) if action.port else ("fetch from", action.host)
    if action.paths:
        verb = "change" if action.effect == "write" else action.effect
        return verb, ", ".join(short(path, context) for path in action.paths)
    return "use", action.tool or f"a tool ({action.kind or action.effect})"


def blocked(action: Action, context: Context) -> str:
    verb, what = deed(action, context)
    nouns = {
        "connect to": "connection to",
        "change": "a change to",
        "read": "a read of",
        "delete": "deleting",
    }
    return f"blocked {nouns.get(verb, f'an attempt to {verb}')} {what}"


def some(names: Collection[str], most: int = 4) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(list(names)[:most]) + more


def name_leftovers(paths: Collection[str], context: Context) -> tuple[str, str]:
    names = sorted(short(path, context) for path in paths)
    return (
        f"left with placeholders in place of values: {some(names, 20)}",
        "a copy made inside holds no secret: to use it outside, make it again there",
    )
