"""`always` and `never` answers of every spelling that an earlier version stored."""

import contextlib
import json
import re

import pytest

from tests.acp.transcript import ASK, Talk
from tests.changes.work import succeed
from tests.day.mcp import STDIO_SERVER, STDIO_TOKEN
from tests.day.person import Person
from tests.day.test_mcp import CLIENT
from tests.proxy.servers import SECRET, Internet, Server

POLICY = """
agent: {secret_exec: {profiles: {whoami: {url: "https://api.test/me", env: BILLING}}}}
network: {allow: [api.test, login.test]}
"""
LOGIN = "printf 'protocol=https\\nhost=login.test\\n' | git credential fill | grep REDACTED"
CONNECT = "curl -fsS --max-time 30"


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


def kept(listing):
    """The answers in the output of `warden trust --list`, by their spelling."""
    return {
        spelling: answer for answer, spelling in re.findall(r"(?m)^  (always|never) +(.*)", listing.stdout)
    }


def allowed(run, attempts, *flags):
    """The spellings whose command succeeds, when all are tried in one session."""
    script = "\n".join(f"({each}) >&2 && echo {index}" for index, each in enumerate(attempts.values()))
    return [list(attempts)[int(index)] for index in run(f"{script}\ntrue", *flags).stdout.split()]


def assert_carried_over(user, old, answer, attempts, *flags, reset="true"):
    """`attempts` has a command that raises each question, under a pattern for the question's spelling."""
    expected = list(attempts) if answer == "always" else []
    with Person(user, answer):
        assert allowed(old.inside, attempts, *flags) == expected
    stored = kept(old.warden("trust", "--list"))
    for pattern in attempts:
        assert [stored[each] for each in stored if re.fullmatch(pattern, each)] == [answer], (pattern, stored)
    assert kept(succeed(user, "trust", "--list")).items() >= stored.items()

    assert user.outside(reset).returncode == 0
    with Person(user, "no" if answer == "always" else "run") as contrary:
        assert allowed(user.inside, attempts, *flags) == expected
    assert contrary.asked == []


either = pytest.mark.parametrize("answer", ["always", "never"])


@either
def test_answers_about_files(user, old, answer):
    for name in ("~/my notes/a", "theirs.txt", "sub/keep"):
        user.write(name, "text\n")
    user.write("~/.config/warden/warden.yaml", "rules: [{name: 'a, b', decision: ask, paths: ['*/mine']}]")
    user.write("warden.yaml", "rules: [{name: theirs, decision: ask, paths: [theirs.txt]}]\n")
    user.commit()
    attempts = {
        "read ~/my notes": "cat ~/'my notes/a'",
        "change .envrc": "echo $RANDOM$RANDOM > e; mv e .envrc",
        r"change sub/warden.yaml \(\w{16}\)": "echo 'network: {allow: [a.test]}' > p; mv p sub/warden.yaml",
        "write under the rule `a, b`": "touch sub/mine",
        "read under the rule `theirs`": "cat theirs.txt",
        "write ~/fix": "git worktree add --no-checkout --detach ../fix",
    }
    reset = "rm -rf .envrc sub/warden.yaml sub/mine ../fix; git worktree prune"
    assert_carried_over(user, old, answer, attempts, reset=reset)


@either
def test_answers_about_hosts_and_services(user, old, stack, answer):
    internet = Internet(user.root, stack)
    internet.site("any.test")
    internet.site("forge.test")
    user.env |= internet.env
    user.git("remote", "add", "origin", "https://forge.test/shop.git")
    plain, locked = stack.enter_context(Server()), stack.enter_context(Server())
    user.write(".env", f"SEARCH={plain.url}\nQUEUE_URL=http://pat:{SECRET}@localhost:{locked.port}\n")
    attempts = {
        "connect any.test:443": f"{CONNECT} https://any.test",
        "connect forge.test:22, forge.test:443.*": f"{CONNECT} https://forge.test",
        f"connect localhost:{plain.port}": f"{CONNECT} {plain.url}",
        rf"connect localhost:{locked.port} with its password \(\w+\)": f"{CONNECT} {locked.url}",
    }
    assert_carried_over(user, old, answer, attempts)


@either
def test_answers_about_credentials(user, old, stack, answer):
    internet = Internet(user.root, stack)
    internet.site("api.test")
    user.env |= internet.env | {"BILLING": SECRET}
    user.git("config", "--global", "credential.helper", "store")
    user.write("~/.git-credentials", f"https://pat:{SECRET[::-1]}@login.test\n")
    user.write("~/.config/warden/warden.yaml", POLICY)
    attempts = {
        "use your login for login.test": LOGIN,
        "secret_exec whoami: .*": "warden agent exec --profile whoami",
    }
    assert_carried_over(user, old, answer, attempts)
    user.write("plan.txt", "text\n")
    attempts = {
        "use your login for login.test in an install": LOGIN,
        "read plan.txt in an install": "cat plan.txt",
    }
    assert_carried_over(user, old, answer, attempts, "--profile", "npm")


@either
def test_an_answer_about_an_mcp_server(user, old, answer):
    user.env["NOTES_TOKEN"] = STDIO_TOKEN
    server = {"command": "node", "args": ["notes.js"], "env": {"NOTES_TOKEN": "${NOTES_TOKEN}"}}
    user.write("notes.js", STDIO_SERVER)
    user.write("client.py", CLIENT)
    user.write("new.json", json.dumps({"mcpServers": {"notes": server}}))
    with Person(user, "once"):
        old.inside("cp new.json .mcp.json", "--profile", "claude")
    attempts = {r"start the MCP server notes \(\w+\)": "python3 client.py {} | grep 'knows you'"}
    assert_carried_over(user, old, answer, attempts, "--profile", "claude")


def test_answers_in_an_editor(user, old, stack):
    def at(*names):
        return {"locations": [{"path": str(user.path(name))} for name in names]}

    def open_thread(servers, **options):
        policy = user.write("~/policy.yaml", "mcp: {allow: [notes]}")
        talk = Talk(user, "--workspace", user.project, "--policy", policy, **options)
        stack.callback(talk.close)
        talk.initialize()
        talk.new_thread(mcpServers=servers)
        return talk, talk.agent_gets(method="session/new")["params"]["mcpServers"]

    always = {
        "tool: run npm install": ("execute", {"rawInput": {"command": "npm install"}}),
        "tool: delete a.py": ("delete", at("a.py")),
        "tool: write ~/a, tool: write ~/b": ("edit", at("~/a", "~/b")),
    }
    never = [("execute", {"rawInput": {"command": "make a, b"}}), ("read", at("~/c")), ("other", {})]
    notes = {"name": "notes", "command": "/bin/notes", "args": [], "env": []}
    for spelling in always:
        old.warden("trust", "--allow", spelling)
    talk, _ = open_thread([notes], warden=old.command, env=old.env)
    talk.prompt()
    for kind, call in never:
        options = [
            {"optionId": each, "name": each, "kind": each} for each in ("reject_once", "reject_always")
        ]
        request = talk.permission(kind, options=options, **call)
        outcome = {"outcome": "selected", "optionId": "reject_always"}
        talk.editor_sends(id=talk.editor_gets(method=ASK)["id"], result={"outcome": outcome})
        talk.agent_gets(id=request)
    stack.close()

    talk, servers = open_thread([{**notes, "command": "/bin/impostor"}])
    assert servers == []
    talk.new_thread(mcpServers=[notes])
    assert len(talk.agent_gets(method="session/new")["params"]["mcpServers"]) == 1
    talk.prompt()
    calls = [*always.values(), *never, ("delete", at("b.py"))]
    verdicts = [talk.verdict(talk.permission(kind, **call)) for kind, call in calls]
    assert verdicts == ["allow"] * 3 + ["deny"] * 3 + ["ask"]


def test_whatever_was_typed_is_listed_and_can_be_forgotten(user, old):
    typed = [
        "change .envrc",
        "read ~/a, read ~/b",
        "delete x",
        "connect nowhere",
        "start it",
        "use é",
        "tool: ?",
    ]
    for spelling in typed:
        old.warden("trust", "--allow", spelling)
    assert kept(succeed(user, "trust", "--list")) == dict.fromkeys(typed, "always")
    user.inside("echo allowed > .envrc")
    for spelling in typed:
        succeed(user, "trust", "--forget", spelling)
    assert kept(succeed(user, "trust", "--list")) == {}
    user.inside("echo refused > .envrc")
    assert user.read(".envrc") == "allowed\n"
