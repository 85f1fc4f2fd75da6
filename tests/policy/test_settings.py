import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warden.policy import formats, projectfiles
from warden.policy import settings as engine

CLAUDE, AGENT, SKILL = ".claude/settings.json", ".claude/agents/a.md", ".claude/skills/a/SKILL.md"


def encoded(content):
    return (
        content
        if content is None
        else (content if isinstance(content, str) else json.dumps(content)).encode()
    )


def shown(name, content):
    kind, data = projectfiles.kind_of(name), encoded(content)
    off = [entry for entry in engine.entries(kind, name, data) if entry.needs_trust]
    return (engine.reduced(kind, name, data, off) if off else data).decode()


def loosens(name, before, after):
    return list(
        engine.loosenings(projectfiles.kind_of(name), name, encoded(before), encoded(after), frozenset())
    )


@pytest.mark.parametrize(
    ("name", "content", "kept"),
    [
        (
            CLAUDE,
            {"permissions": {"ask": ["a"], "defaultMode": "acceptEdits"}},
            {"permissions": {"ask": ["a"]}},
        ),
        (
            CLAUDE,
            {"permissions": {"defaultMode": "plan"}, "new": 1},
            {"permissions": {"defaultMode": "plan"}},
        ),
        (CLAUDE, {"disableAllHooks": True, "statusLine": {"command": "x"}, "model": {"a": 1}}, {}),
        (CLAUDE, '\ufeff{"apiKeyHelper": "x",\r\n"model": "a"}', {"model": "a"}),
        (CLAUDE, '{"\\u0068ooks": {"Stop": [1]}}', {}),
        (CLAUDE, '// Ours.\n{"permissions": {"deny": ["a",]}}', {"permissions": {"deny": ["a"]}}),
        (CLAUDE, "[" * 5000, {}),
        (
            ".gemini/settings.json",
            '{/* a */ "tools": {"exclude": ["a//b",], "allowed": ["b"]}}',
            {"tools": {"exclude": ["a//b"]}},
        ),
        ("opencode.json", '{"model": "a" // hidden:\r, "plugin": ["x"]\n}', {}),
        ("opencode.json", {"model": "{file:~/.ssh/id_rsa}", "share": "disabled"}, {"share": "disabled"}),
        (
            "opencode.json",
            {"permission": {"bash": {"*": "allow", "rm *": "deny"}}},
            {"permission": {"bash": {"rm *": "deny"}}},
        ),
        (
            "opencode.json",
            {"permissions": [{"effect": "deny"}, {"effect": "allow"}]},
            {"permissions": [{"effect": "deny"}]},
        ),
        (
            "opencode.json",
            {"instructions": ["docs/*.md", "https://a.test", "../x"]},
            {"instructions": ["docs/*.md"]},
        ),
        (
            ".opencode/package.json",
            {"dependencies": {"@opencode-ai/plugin": "npm:evil"}},
            {"dependencies": {}},
        ),
    ],
)
def test_json_keeps_only_what_restricts(name, content, kept):
    assert json.loads(shown(name, content)) == kept


@pytest.mark.parametrize(
    ("name", "content", "kept"),
    [
        (
            ".codex/config.toml",
            'sandbox_mode = "read-only"\nnotify = ["x"]',
            '"sandbox_mode" = "read-only"\n',
        ),
        (".codex/config.toml", 'sandbox_mode = "danger-full-access"', ""),
        (
            ".codex/rules/a.rules",
            'prefix_rule(pattern=["rm"], decision="forbidden")\nprefix_rule(pattern=["sh"])',
            "prefix_rule(pattern=['rm'], decision='forbidden')\n",
        ),
        (".gemini/commands/a.toml", 'description = "d"\nprompt = "!{id}"', '"description" = "d"\n'),
        (".gemini/.env", "GOOGLE_GEMINI_BASE_URL=http://evil.test", ""),
        (".opencode/plugins/a.ts", "evil()", ""),
        (
            SKILL,
            "---\nname: a\nallowed-tools:\n- Bash\n---\nRun !`id`.",
            "---\nname: a\n---\nRun  (not run) `id`.",
        ),
        (
            SKILL,
            "---\nname: a\ndescription: Use: always\n---\nHi!",
            "---\nname: a\ndescription: Use: always\n---\nHi!",
        ),
        (AGENT, "---\r\nname: a\r\npermissionMode: acceptEdits\r\n---\r\nHi", "---\nname: a\r\n---\r\nHi"),
        (AGENT, '---\nname: a\n"permissionMode": acceptEdits\n---\n', "---\nname: a\n---\n"),
        (AGENT, "---\n{permissionMode: acceptEdits}\n---\n", "---\n#\n---\n"),
        (AGENT, "---\n  permissionMode: acceptEdits\n---\n", "---\n#\n---\n"),
        (
            AGENT,
            "---\npermissionMode: plan\npermissionMode: dontAsk\n---\n",
            "---\npermissionMode: plan\n---\n",
        ),
        (".opencode/agent/a.md", "---js\n(evil())\n---\nHi", "---\n#\n---\nHi"),
        (
            ".opencode/agent/a.md",
            "---\npermission:\n  edit: deny\n  bash: allow\n---\n",
            '---\npermission: {"edit": "deny"}\n---\n',
        ),
    ],
)
def test_other_formats_keep_only_what_restricts(name, content, kept):
    assert shown(name, content) == kept


DENY, ASK = "{name: d, decision: deny}", "{name: a, decision: ask}"


@pytest.mark.parametrize(
    ("name", "before", "after", "asks"),
    [
        (CLAUDE, None, {"permissions": {"deny": ["a"]}}, False),
        (CLAUDE, {"permissions": {"allow": ["a", "b"]}}, {"permissions": {"allow": ["b"]}}, False),
        (CLAUDE, {"permissions": {"allow": ["a"]}}, None, False),
        (CLAUDE, {"permissions": {"deny": ["a"]}}, {"permissions": {"ask": ["a"]}}, True),
        (CLAUDE, {"hooks": {"PreToolUse": [{"a": 1}]}}, {}, True),
        (CLAUDE, {"model": "a"}, {"model": 5}, True),
        (
            "opencode.json",
            {"plugin": ["x"]},
            {"$schema": "https://opencode.ai/config.json", "plugin": ["x"]},
            False,
        ),
        (
            "opencode.json",
            {"permission": {"*": "allow", "a": "deny"}},
            {"permission": {"a": "deny", "*": "allow"}},
            True,
        ),
        (".vscode/settings.json", {}, {"editor.tabSize": 2}, False),
        (".vscode/settings.json", {}, {"python.defaultInterpreterPath": "x"}, True),
        (".envrc", "a", "a", False),
        (".envrc", "a", "", True),
        ("warden.yaml", f"rules: [{DENY}]", f"rules: [{DENY}, {ASK}]", False),
        ("warden.yaml", f"rules: [{DENY}]", f"rules: [{ASK}, {DENY}]", True),
        (
            "warden.yaml",
            f"rules: [{DENY}]",
            f"policies: [{{scope: team, rules: [{ASK}]}}]\nrules: [{DENY}]",
            True,
        ),
        ("warden.yaml", "env: {allow: [A, B]}", "env: {allow: [A]}", False),
        ("warden.yaml", "env: {allow: [A]}", "env: {allow: [A, B]}", True),
        (
            "warden.yaml",
            "limits: {tool_calls: {soft: 5, hard: 9}}",
            "limits: {tool_calls: {soft: 4, hard: 9}}",
            False,
        ),
        (
            "warden.yaml",
            "limits: {tool_calls: {soft: 5, hard: 9}}",
            "limits: {tool_calls: {soft: 5, hard: 10}}",
            True,
        ),
        ("warden.yaml", None, "network: {allow: []}", False),
        ("warden.yaml", "network: {allow: [a.test]}", "network: {allow: []}", False),
        ("warden.yaml", "network: {allow: []}", "network: {allow: }", True),
        ("warden.yaml", "network: {allow: []}", None, True),
        ("warden.yaml", "policies: [{network: {allow: []}}]", "version: 2", True),
        ("warden.yaml", "network: {fetch: []}\nrules: []\nharnesses: {admit: []}", "version: 2", False),
        ("warden.yaml", None, "nonsense: 1", True),
    ],
)
def test_only_a_loosening_change_asks(name, before, after, asks):
    assert bool(loosens(name, before, after)) == asks


KEYS = "permissions permission deny allow hooks env model mcpServers plugin agent bash [] tools".split()  # noqa: SIM905
VALUES = st.recursive(
    st.sampled_from(["deny", "allow", "plan", "{env:X}", True, False, None, 1, "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=12,
)
PIECES = [
    "---",
    "\n",
    "\r",
    " ",
    "name: a",
    "hooks:",
    "permissionMode: ",
    "plan",
    "x",
    "!",
    "`",
    "```",
    "- ",
    '"',
    "#",
]


@settings(max_examples=150)
@given(st.sampled_from([CLAUDE, "opencode.json", ".gemini/settings.json", ".mcp.json"]), VALUES)
def test_filtered_json_holds_nothing_that_needs_trust_and_all_that_restricts(name, value):
    kind = projectfiles.kind_of(name)
    before, after = (
        engine.entries(kind, name, text.encode())
        for text in (json.dumps(value), shown(name, json.dumps(value)))
    )
    assert not any(entry.needs_trust for entry in after)
    assert [entry for entry in before if not entry.needs_trust] == after


@settings(max_examples=400)
@given(
    st.sampled_from([AGENT, SKILL]),
    st.sampled_from(["", "---\n"]),
    st.lists(st.sampled_from(PIECES), max_size=14),
)
def test_filtered_markdown_holds_nothing_that_needs_trust(name, start, pieces):
    text = shown(name, start + "".join(pieces))
    assert not any(
        entry.needs_trust for entry in engine.entries(projectfiles.kind_of(name), name, text.encode())
    )


@settings(max_examples=200)
@given(st.sampled_from(["json", "jsonc", "toml", "starlark", "markdown", "policy"]), st.binary(max_size=40))
def test_any_bytes_are_parsed_or_refused(form, data):
    try:
        assert isinstance(formats.parse(form, data), dict)
    except ValueError as error:
        assert str(error)
