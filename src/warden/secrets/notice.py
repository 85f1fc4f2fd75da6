"""`.warden/` in the view: tells the agent what the placeholders are, by name, and how to work around them."""

import os
from collections.abc import Callable, Container

import msgspec

from warden.base.folders import within
from warden.base.messages import printable
from warden.redact.redactor import Redactor

VERSION = 1
NOTICE = """\
# Secrets are hidden in this session

You are running under Warden. Secret values in files and environment variables appear as placeholders. The
real values are intact outside, so nothing is broken or missing, and there is no need to look for them, to ask
for them or to replace them.

A placeholder has the shape of its value, so that the project still starts. It is one of these:

- a word such as `REDACTED_API_KEY_5b6c4ff22ab8`, or `REDACTED~k3` or `R~~k3` for a short password;
- base64, a JSON Web Token or a vendor's key with `REDACTED` in it, often filled up with `Q`;
- hex or a UUID that starts with `7edac7ed`;
- a private key with `REDACTED` in one line. It is a throwaway key that matches no certificate and protects
  nothing: never install its public half anywhere.

## Editing a file that holds placeholders

Edit it as usual. Warden puts the real values back when the file is saved.

- Leave each placeholder whole, under the same key, in the same file. Do not change its case or wrap it anew.
- You may add entries, change visible values, delete an entry, or replace a placeholder with a new value.
- A save that alters a placeholder, or moves it to another key, is refused and changes nothing. So is a rename
  that would expose a value. Read the file again and make a smaller edit.
- A copy of the file holds placeholders until the original is deleted, which makes it a move. Do not commit
  placeholders or put them in source code: refer to the variable or the field by its name.
- A protected file that cannot be parsed cannot be read at all. Tell the user.

## Using a credential

A placeholder does not authenticate, unless the user has bound it to a host. If the user's policy has a fixed
request, `warden agent exec --profile NAME` makes it and prints the answer. Otherwise, tell the user which
command to run outside.

## Hidden when the session began

Files read later may hold more. `manifest.json` has this list with the placeholders.

"""


class Entry(msgspec.Struct):
    name: str
    placeholder: str


class File(msgspec.Struct):
    path: str
    fields: list[Entry]


class Manifest(msgspec.Struct):
    version: int
    variables: list[Entry]
    files: list[File]


def _entry(name: str, placeholder: bytes) -> Entry:
    return Entry(printable(name), printable(os.fsdecode(placeholder)))


def _code(name: str) -> str:
    return "`" + name.replace("`", "'") + "`"


def _line(title: str, entries: list[Entry]) -> str:
    return f"- {title}: {', '.join(dict.fromkeys(_code(entry.name) for entry in entries))}\n"


def write(
    folder: str,
    redactor: Redactor,
    env: Container[str] | None = None,
    visible: Callable[[str], bool] = lambda path: True,
) -> None:
    """Lists only what the program can see: variables in `env`, and the project's `visible` files."""
    variables = [
        _entry(name, secret.placeholder)
        for name, secret in sorted(redactor.variables.items())
        if env is None or name in env
    ]
    files = [
        File(
            printable(redactor.label(path)), [_entry(secret.field, secret.placeholder) for secret in secrets]
        )
        for path, secrets in sorted(redactor.first_found.items())
        if within(path, redactor.project) and visible(path)
    ]
    lines = [_line("environment", variables)] if variables else []
    lines += [_line(_code(file.path), file.fields) for file in files]
    contents = {
        "NOTICE.md": (NOTICE + ("".join(lines) or "Nothing.\n")).encode(),
        "manifest.json": msgspec.json.format(msgspec.json.encode(Manifest(VERSION, variables, files)))
        + b"\n",
        ".gitignore": b"*\n",
    }
    for name, content in contents.items():
        with open(os.path.join(folder, name), "wb") as file:
            file.write(content)
