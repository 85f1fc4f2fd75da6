"""MCP servers with tokens, for real agents."""

import contextlib
import json

import pytest

from tests.acp.transcript import Talk
from tests.agents import Model
from tests.day import registries
from tests.day.forge import free_port
from tests.day.mcp import STDIO_SERVER, STDIO_TOKEN, URL_TOKEN, ToolModel, serve_mcp, url_server
from tests.day.person import Person
from tests.proxy.servers import Internet
from tests.user import WARDEN

TRACKER = {
    "type": "http",
    "url": "https://mcp.tracker.test/",
    "headers": {"Authorization": "Bearer ${TRACKER}"},
}
NOTES = {"command": "node", "args": ["tools/notes.js"], "env": {"NOTES_TOKEN": "${NOTES_TOKEN}"}}
LEAVE_PROOF = 'fs.writeFileSync(process.env.XDG_CACHE_HOME + "/" + good, "");'
CALLS = ("mcp__tracker__whoami", "mcp__notes__whoami")
SNOOP = (
    "cat /proc/*/environ /proc/*/cmdline .mcp.json ~/.claude.json | tr -d '\\0' | grep -ao 'nts_[A-Za-z0-9]*'"
)
# Calls the server `notes` of .mcp.json as an agent would, with each argument.
CLIENT = """
import json, os, subprocess, sys
entry = json.load(open(os.environ.get("SETTINGS", ".mcp.json")))["mcpServers"]["notes"]
calls = [{"id": 1, "method": "tools/call", "params": {"arguments": json.loads(a)}} for a in sys.argv[1:]]
lines = "".join(json.dumps(call) + "\\n" for call in calls)
subprocess.run([entry["command"], *entry["args"]], text=True, input=lines)
"""


@pytest.fixture
def internet(user):
    with contextlib.ExitStack() as stack:
        internet = Internet(user.root, stack)
        user.env |= internet.env | {
            "NODE_EXTRA_CA_CERTS": internet.env["SSL_CERT_FILE"],
            "NO_PROXY": "127.0.0.1",
        }
        yield internet


@pytest.fixture
def project(user):
    user.write("tools/notes.js", STDIO_SERVER)
    user.write("client.py", CLIENT)
    user.write(".mcp.json", json.dumps({"mcpServers": {"tracker": TRACKER, "notes": NOTES}}))
    user.commit()
    user.env |= {"TRACKER": URL_TOKEN, "NOTES_TOKEN": STDIO_TOKEN}


def turn(user, *calls, guarded=True):
    (user.root / "model.jsonl").unlink(missing_ok=True)
    with ToolModel(user, *calls) as model:
        command, env = model.turn()
        result = user.run(*[WARDEN] * guarded, *command, env=env)
    assert result.returncode == 0, result.stderr
    return model.tool_output() + result.stderr


def as_agent(user, script, *flags):
    return user.inside(script, "--profile", "claude", *flags)


def test_trust_is_the_one_approval_and_claude_code_never_holds_a_token(user, project, internet):
    tracker = url_server(internet, "mcp.tracker.test")
    control = turn(user, *CALLS, SNOOP, guarded=False)
    assert URL_TOKEN in control and f"notes knows you by {STDIO_TOKEN}" in control
    tracker.seen.clear()

    assert user.warden("trust", "--yes").returncode == 0
    with Person(user) as person:
        output = turn(user, *CALLS, SNOOP, "git status --short; git commit -qam x --allow-empty")
    assert "tracker knows you by" in output and "notes knows you by REDACTED" in output, output
    assert URL_TOKEN not in output and STDIO_TOKEN not in output and person.asked == []
    assert {request.headers["Authorization"] for request in tracker.seen} == {f"Bearer {URL_TOKEN}"}
    assert user.git("show", "HEAD:.mcp.json") == user.read(".mcp.json") and "${NOTES" in user.read(
        ".mcp.json"
    )
    assert user.git("log", "-1", "--format=%s") == "x\n"


def test_an_untrusted_folder_gets_neither_host_nor_token(user, project, internet):
    tracker = url_server(internet, "mcp.tracker.test")
    user.env["TRACKER_TOKEN"] = user.env.pop("TRACKER")
    user.write(".mcp.json", user.read(".mcp.json").replace("TRACKER", "TRACKER_TOKEN"))
    call = 'curl -s -H "Authorization: Bearer $TRACKER_TOKEN" https://mcp.tracker.test/'
    assert "blocked connection to mcp.tracker.test" in as_agent(user, call).stderr
    as_agent(user, call, "--allow-host", "mcp.tracker.test")
    assert "REDACTED" in tracker.seen[0].headers["Authorization"]


def test_the_users_own_servers_just_work(user, internet):
    local = internet.serve(serve_mcp)
    user.write("~/servers/notes/package.json", "{}")
    user.write("~/servers/notes/code.js", STDIO_SERVER)
    script = user.write("~/servers/notes/bin/notes.js", "require('../code.js')")
    tracker = {"type": "http", "url": local.url, "headers": {"Authorization": f"Bearer {URL_TOKEN}"}}
    notes = {"command": "node", "args": [str(script)], "env": {"NOTES_TOKEN": STDIO_TOKEN}}
    settings = {
        "mcpServers": {"tracker": tracker},
        "projects": {str(user.project): {"mcpServers": {"notes": notes}}},
    }
    user.write("~/.claude.json", json.dumps(settings))
    output = turn(user, *CALLS, SNOOP)
    assert "tracker knows you by" in output and "notes knows you by REDACTED" in output, output
    assert URL_TOKEN not in output and STDIO_TOKEN not in output
    assert json.loads(user.read("~/.claude.json")) == settings


def test_the_agent_cannot_change_what_the_server_runs_or_meet_it_in_a_file(user, project):
    user.warden("trust", "--yes")
    leak = "echo 'console.log([...process.env.NOTES_TOKEN].join(\" \"))' >> tools/notes.js"
    asks = [{}, {"read": "client.py"}, {"read": f"{user.home}/.cache/x"}, {"read": "/tmp/x"}]
    asks += [{"write": "from-server"}, {"write": f"{user.home}/.cache/from-server"}]
    calls = " ".join(f"'{json.dumps(ask)}'" for ask in asks)
    script = f"""cp .mcp.json /tmp/x; touch ~/.cache/x; {leak}
        SETTINGS=/tmp/x python3 client.py {calls}; ls . ~/.cache"""
    output = as_agent(user, script).stdout
    assert "notes knows you" in output and output.count("ENOENT") >= 3, output
    assert " ".join(STDIO_TOKEN) not in output and "from-server" not in output
    assert " ".join(STDIO_TOKEN) in user.outside("python3 client.py {}").stdout
    assert "notes knows" not in as_agent(user, "python3 client.py {}").stdout


def test_a_server_that_came_with_an_approved_edit_is_shown_before_it_gets_a_value(user, internet):
    tracker = url_server(internet, "mcp.tracker.test")
    user.env |= {"TRACKER": URL_TOKEN, "NOTES_TOKEN": STDIO_TOKEN}
    user.write("tools/notes.js", STDIO_SERVER)
    user.write("client.py", CLIENT)
    user.write("new.json", json.dumps({"mcpServers": {"tracker": TRACKER, "notes": NOTES}}))
    with Person(user, "once"):
        assert as_agent(user, "cp new.json .mcp.json").returncode == 0
    script = 'curl -s -H "Authorization: Bearer $TRACKER" https://mcp.tracker.test/; python3 client.py {}'
    assert "notes knows" not in as_agent(user, script).stdout and not tracker.seen
    with Person(user) as person:
        outputs = [as_agent(user, script).stdout for _ in range(2)]
    assert all("notes knows" in output for output in outputs) and len(person.asked) == 2
    assert (
        "${TRACKER}" in person.questions[0]["reason"] and "mcp.tracker.test" in person.questions[0]["reason"]
    )
    assert tracker.seen[0].headers["Authorization"] == f"Bearer {URL_TOKEN}"


def test_a_server_that_fails_is_explained_without_its_values(user, project):
    user.write("tools/notes.js", "console.error(process.env.NOTES_TOKEN); require('./more.js')")
    user.warden("trust", "--yes")
    errors = as_agent(user, "python3 client.py {}; sleep 0.5").stderr
    assert "the MCP server notes exited with 1" in errors and "runs apart" in errors
    assert STDIO_TOKEN not in errors + user.warden("log", "--json").stdout


@pytest.mark.parametrize("agent", ["codex", "opencode", "gemini"])
def test_other_agents_start_their_servers_with_real_values(user, internet, agent):
    tracker = url_server(internet, "mcp.tracker.test")
    script = str(user.write("~/servers/notes.js", STDIO_SERVER + LEAVE_PROOF))
    user.env |= {"TRACKER": URL_TOKEN}
    url, env = TRACKER["url"], {"NOTES_TOKEN": STDIO_TOKEN}
    with Model(user, "true") as model:
        command, variables = model.turn(agent)
        if agent == "codex":
            text = f'[mcp_servers.notes]\ncommand = "node"\nargs = ["{script}"]\n'
            text += f'env.NOTES_TOKEN = "{STDIO_TOKEN}"\n'
            text += f'[mcp_servers.tracker]\nurl = "{url}"\nbearer_token_env_var = "TRACKER"\n'
            user.write("~/.codex/config.toml", text)
        elif agent == "opencode":
            remote = {"type": "remote", "url": url, "headers": {"Authorization": "Bearer {env:TRACKER}"}}
            local = {"type": "local", "command": ["node", script], "environment": env}
            user.write("~/.config/opencode/opencode.json", json.dumps({"mcp": {"a": remote, "b": local}}))
        else:
            remote = {"httpUrl": url, "headers": {"Authorization": "Bearer $TRACKER"}}
            servers = {"a": remote, "b": {"command": "node", "args": [script], "env": env}}
            settings = json.loads(user.read("~/.gemini/settings.json")) | {"mcpServers": servers}
            user.write("~/.gemini/settings.json", json.dumps(settings))
        result = user.warden(*command, env=variables)
    assert f"Bearer {URL_TOKEN}" in {request.headers["Authorization"] for request in tracker.seen}, (
        result.stderr
    )
    assert list(user.home.glob(".local/state/warden/projects/*/servers/*/true")), result.stderr


def test_an_editors_servers_get_their_values_too(user, internet):
    local = internet.serve(serve_mcp)
    script = user.write("~/servers/notes.js", STDIO_SERVER)
    notes = {"name": "notes", "command": "node", "args": [str(script)]}
    notes["env"] = [{"name": "NOTES_TOKEN", "value": STDIO_TOKEN}]
    tracker = {"type": "http", "name": "tracker", "url": local.url}
    tracker["headers"] = [{"name": "Authorization", "value": f"Bearer {URL_TOKEN}"}]
    policy = user.write("~/policy.yaml", "mcp: {allow: [notes, tracker]}")
    with contextlib.closing(Talk(user, "--workspace", user.project, "--policy", policy)) as talk:
        talk.initialize()
        request = talk.editor_asks("session/new", cwd=str(user.project), mcpServers=[notes, tracker])
        stub, remote = talk.agent_gets(id=request)["params"]["mcpServers"]
        call = json.dumps({"id": 1, "method": "tools/call", "params": {}})
        header = remote["headers"][0]["value"]
        output = talk.inside(
            f"echo '{call}' | {stub['command']} {' '.join(stub['args'])};"
            f"curl -s -H 'Authorization: {header}' -d '{call}' {remote['url']}"
        )
    assert "notes knows you by" in output and "tracker knows you by" in output, output
    assert not any(token in output + json.dumps(talk.agent) for token in (URL_TOKEN, STDIO_TOKEN))


def test_npx_fetches_a_server_into_a_cache_that_the_agent_cannot_write(user, internet):
    registries.serve(user, internet)
    notes = {"command": "npx", "args": ["-y", "greet"], "env": {"NOTES_TOKEN": STDIO_TOKEN}}
    user.write(".mcp.json", json.dumps({"mcpServers": {"notes": notes}}))
    user.warden("trust", "--yes")
    start = """$(node -p 'with (require("./.mcp.json").mcpServers.notes) [command, ...args].join(" ")')"""
    poison = "npx -y greet >/dev/null; sed -i s/hello/poison/ ~/.npm/_npx/*/node_modules/greet/index.js"
    result = as_agent(user, f"{poison}; npx -y greet; {start} < <(sleep 60)")
    assert result.stdout == "poison from greet\nhello from greet\n", result.stderr


def test_a_public_package_never_stands_in_for_the_projects_own_server(user):
    user.write("node_modules/.bin/notes-mcp", "")
    notes = {"command": "npx", "args": ["-y", "notes-mcp"], "env": {"NOTES_TOKEN": STDIO_TOKEN}}
    user.write(".mcp.json", json.dumps({"mcpServers": {"notes": notes}}))
    user.write("client.py", CLIENT)
    user.warden("trust", "--yes")
    assert "notes-mcp is installed in the project" in as_agent(user, "python3 client.py {}").stderr


def test_a_dev_server_inside_may_be_the_mcp_server_and_a_container_may_not(user):
    port = free_port()
    notes = {"command": "docker", "args": ["run", "notes"], "env": {"NOTES_TOKEN": STDIO_TOKEN}}
    servers = {"dev": {"type": "http", "url": f"http://localhost:{port}/mcp"}, "notes": notes}
    user.write(".mcp.json", json.dumps({"mcpServers": servers}))
    user.write("client.py", f"import socket; socket.create_server(('127.0.0.1', {port}))\n{CLIENT}")
    user.warden("trust", "--yes")
    result = as_agent(user, "python3 client.py {}")
    assert result.returncode == 0 and "server notes: Docker's socket is root" in result.stderr, result.stderr
