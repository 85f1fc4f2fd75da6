"""What Warden knows of an agent is in its profile, not in Python."""

import ast
import re
from pathlib import Path

from warden import profiles

SOURCE = Path(profiles.FOLDER).parent
OWN_PROTOCOL = {"contract/stop_hook.py"}  # Claude Code's Stop hook.


def agent_names():
    names = {profile.name for profile in profiles.agents()} - {profiles.GENERIC}
    folders = {folder.name for tool in profiles.footprints() for folder in tool.own_folders}
    words = "|".join(name.replace("-", "[-_]?") for name in names)
    return re.compile(rf"(?i){words}|(?<![\w)])(?:{'|'.join(map(re.escape, folders))})\b")


def mentions(source, examples_allowed):
    """The names and strings of the code that name an agent. Comments and docstrings may."""
    tree, pattern = ast.parse(source), agent_names()
    prose = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    found = []
    for node in ast.walk(tree):
        texts = [text for _, text in ast.iter_fields(node) if isinstance(text, str | bytes)]
        for text in (each.decode("latin-1") if isinstance(each, bytes) else each for each in texts):
            example = examples_allowed and " " in text
            if id(node) not in prose and not example and pattern.search(text):
                found.append(text)
    return found


def test_no_agent_is_named_in_code():
    found = {}
    for path in SOURCE.rglob("*.py"):
        name = str(path.relative_to(SOURCE))
        if name not in OWN_PROTOCOL and (texts := mentions(path.read_text(), name.startswith("cli/"))):
            found[name] = texts
    assert found == {}


def test_the_search_finds_names_strings_and_folders():
    source = '"""Claude."""\nif name == "codex": is_gemini(".qwen/x", b"OPENCODE_DB")  # goose'
    assert sorted(mentions(source, False)) == [".qwen/x", "OPENCODE_DB", "codex", "is_gemini"]
