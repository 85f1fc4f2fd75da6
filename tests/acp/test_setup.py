"""setup, harnesses, upgrade and uninstall, with real npm and a registry on loopback."""

import io
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.acp.transcript import PUPPET
from tests.user import TOOLS
from warden import profiles
from warden.acp import harnesses

KEY = "sk-ant-" + "api03-Zq81xKw0pLm4Zq81xKw0pLm4"
CLAUDE = harnesses.named("claude-code")
ADAPTERS = "~/.local/share/warden/adapters"


def tarball(manifest):
    program = f"#!{PUPPET[0]} -IS\n{Path(PUPPET[-1]).read_text()}"
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in (("package.json", json.dumps(manifest)), ("agent.py", program)):
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size, entry.mode = len(text.encode()), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


@pytest.fixture
def pages(user):
    """What the index serves, by path: at first, a stand-in for Claude's adapter."""
    pages = {}

    class Index(BaseHTTPRequestHandler):
        def do_GET(self):
            body = pages.get(self.path.replace("%2f", "/"))
            self.send_response(404 if body is None else 200)
            self.end_headers()
            self.wfile.write(body or b"{}")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Index) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        manifest = {"name": CLAUDE.package, "version": CLAUDE.pin, "bin": {"claude-agent-acp": "agent.py"}}
        manifest["scripts"] = {"postinstall": f"touch {user.root}/script-ran"}
        pages["/adapter.tgz"] = tarball(manifest)
        versions = {
            v: {**manifest, "version": v, "dist": {"tarball": f"{url}/adapter.tgz"}}
            for v in (CLAUDE.pin, "9.0.0")
        }
        document = {"name": CLAUDE.package, "dist-tags": {"latest": "9.0.0"}, "versions": versions}
        pages[f"/{CLAUDE.package}"] = json.dumps(document).encode()
        user.write("~/.npmrc", f"registry={url}\n")
        user.env |= {"PIP_INDEX_URL": f"{url}/simple", "PATH": f"{TOOLS}/node/bin:/usr/bin:/bin"}
        yield pages
        server.shutdown()


def test_the_register_lists_each_harness_with_a_profile(user):
    listed = json.loads(user.warden("harnesses", "--json").stdout)
    assert {harness["id"] for harness in listed} == {
        *("claude-code", "codex", "gemini-cli", "goose", "opencode", "openhands", "fast-agent")
    }
    text = user.warden("harnesses").stdout
    for harness in harnesses.every():
        assert all(
            part in text for part in (harness.pin, *harness.credentials, harness.terms, harness.source)
        )
        assert set(harness.credentials) <= {key.env for key in profiles.load(harness.profile).keys}
        assert profiles.for_program(harness.command[0]).name == harness.profile
    assert harnesses.for_command(["npx", "-y", f"{CLAUDE.package}@1.0"]) == CLAUDE
    assert harnesses.for_command(["uvx", "--from", "openhands==1.16.0", "openhands"]).id == "openhands"
    assert harnesses.for_command(["python", "goose"]) is None


def test_from_setup_to_uninstall(user, pages, start):
    user.write(".npmrc", "registry=http://127.0.0.1:1\n")  # A clone does not choose where adapters come from.
    result = user.warden("setup", env={"ANTHROPIC_API_KEY": KEY})
    assert result.returncode == 0, result.stderr
    assert "node         22" in result.stdout and f"installing {CLAUDE.package} {CLAUDE.pin}" in result.stdout
    assert "ANTHROPIC_API_KEY is set" in result.stdout and "ANTHROPIC_AUTH_TOKEN is missing" in result.stdout
    assert KEY not in result.stdout + result.stderr + user.run("grep", "-r", KEY, user.home).stdout
    assert not (user.root / "script-ran").exists()
    (server,) = json.loads(result.stdout[result.stdout.index("{") :])["agent_servers"].values()
    assert Path(server["command"]).is_file() and server["args"] == ["acp", "--", "claude-agent-acp"]

    talk = start(agent=["claude-agent-acp"])
    assert talk.initialize()["result"]["agentCapabilities"]["loadSession"]
    assert "cannot touch" in talk.inside(f"touch {ADAPTERS}/claude-code/{CLAUDE.pin}/planted")
    talk.close()

    policy = "~/.config/warden/warden.yaml"
    uncommented = user.read(policy).replace("\n# ", "\n")
    user.write(policy, uncommented)
    assert "no deploys" in user.warden("policy", "show").stdout
    again = user.warden("setup").stdout
    assert "installing" not in again and user.read(policy) == uncommented

    user.write("~/.config/warden/acp-token", "x" * 32)
    listing = user.warden("uninstall").stdout
    assert f"{ADAPTERS}/claude-code" in listing and "acp-token" in listing and user.path(ADAPTERS).exists()
    assert user.warden("uninstall", "--yes").returncode == 0
    assert (
        not user.path(f"{ADAPTERS}/claude-code").exists()
        and not user.path("~/.config/warden/acp-token").exists()
    )
    assert user.read(policy) == uncommented and "claude-agent-acp" in user.warden("log", "--json").stdout
    assert "Nothing to delete" in user.warden("uninstall").stdout


def test_upgrade_reports_and_brings_adapters_to_their_pins(user, pages):
    old = user.write(f"{ADAPTERS}/claude-code/0.1.0/node_modules/.bin/claude-agent-acp", "")
    record = user.write(f"{ADAPTERS}/claude-code/installed.json", '{"version": 1, "pin": "0.1.0"}')
    output = user.warden("upgrade", "--check").stdout
    assert "has no release of warden-guard" in output and f"brings it to {CLAUDE.pin}" in output

    archive = pages.pop("/adapter.tgz")
    assert "could not install" in user.warden("upgrade").stderr and old.exists()
    pages["/adapter.tgz"] = archive
    assert f"brought to {CLAUDE.pin}" in user.warden("upgrade").stdout and not old.exists()

    links = ['href="warden_guard-10.2.0-py3-none-any.whl#x"', 'href="/a/warden_guard-9.0.tar.gz"']
    links += ['href="warden_guard-11.0rc1.tar.gz"', 'href="warden_guard-12.0.tar.gz" data-yanked']
    pages["/simple/warden-guard/"] = "".join(f"<a {link}>x</a>" for link in links).encode()
    output = user.warden("upgrade", "--check").stdout
    assert "10.2.0 is out" in output and "at its pin; 9.0.0 is out" in output

    record.write_text('{"version": 2}')
    result = user.warden("upgrade", env={"PIP_INDEX_URL": "http://pat:password@127.0.0.1:1/simple"})
    assert "could not ask 127.0.0.1:1" in result.stdout and "password" not in result.stdout
    assert result.returncode == 125 and "newer Warden" in result.stderr


def test_a_barred_subscription_login_is_turned_down(user, pages):
    user.write("~/.claude/.credentials.json", "{}")
    result = user.warden("setup", "--harness", "claude-code", "--yes")
    assert result.returncode == 1
    assert all(
        words in result.stderr for words in (".credentials.json", CLAUDE.source, "set ANTHROPIC_API_KEY")
    )
    assert user.warden("setup", "claude-code", env={"ANTHROPIC_API_KEY": KEY}).returncode == 0


@pytest.mark.parametrize(
    ("name", "words"),
    [("cursor", "choose from"), ("goose", "not on PATH"), ("codex", "Node.js 22"), ("openhands", "uv")],
)
def test_setup_says_what_is_missing(user, name, words):
    result = user.warden("setup", name, env={"PATH": "/nowhere"})
    assert result.returncode == 125 and words in result.stderr
