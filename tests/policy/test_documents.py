"""Policy files as users meet them: through `warden policy`."""

import json
import re
import ssl
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.user import CHECKOUT
from warden.base import folders
from warden.base.errors import WardenError
from warden.config import documents, organization
from warden.policy import yamlfile
from warden.policy.schema import Document

USERS = "~/.config/warden/warden.yaml"
SHIELD = """
policies:
  - scope: session
    rules: [{name: all, decision: allow, classes: [execute], kinds: [], where: any, paths: [], reason: null}]
    authorize: []
    authorizer: null
    limits: {tool_calls: {soft: 500, hard: 900}, model_tokens: null, spend: null}
  - scope: organization
    version: 3
    expires: 2999-01-01T00:00:00Z
    harnesses: {admit: [codex], credentials: either}
    rules: [{name: no pushes, decision: deny, commands: ['\\bgit\\s+push\\b']}]
"""


def parse(text):
    return yamlfile.parse(text if isinstance(text, bytes) else text.encode(), Document, "p.yaml")


@pytest.fixture
def load(user, monkeypatch):
    monkeypatch.setenv("HOME", str(user.home))
    monkeypatch.setattr(folders, "SYSTEM_CONFIG", str(user.root / "etc"))
    return lambda **options: documents.load(str(user.project), str(user.home), **options)


@pytest.mark.parametrize(
    ("text", "message", "hint"),
    [
        ("\nnetwork:\n  alow: [a]", "p.yaml:3: unknown key `alow`", "did you mean `allow`?"),
        ("Rules: []", "p.yaml:1: unknown key `Rules`", "did you mean `rules`?"),
        ("rules:\n- name: a\n  decision: denied", "p.yaml:3: `decision` must be one of", "`deny`"),
        ("rules:\n- name: a", "p.yaml:2: `decision` is missing", ""),
        ("rules:\n- {name: a, decision: deny, commands: ['(rm']}", "p.yaml:2: `commands` holds a broken", ""),
        ("rules:\n- {name: a, decision: ask}\n- {name: a, decision: ask}", "two rules are named `a`", ""),
        ("rules: []\nrules: []", "p.yaml:2: `rules` is given twice", "line 1"),
        ("filesystem: {deny: private}", "`deny` must be a list", "brackets"),
        ("network: {allow: ['https://a.test/']}", "not as a URL", ""),
        ("network: {publish: [70000]}", "between 1 and 65535", ""),
        ("limits: {tool_calls: {soft: 9, hard: 1}}", "`soft` is above `hard`", ""),
        ("limits: {spend: {soft: 1, hard: 2}}", "`spend` is not supported", "provider"),
        ("authorize: [write]", "`authorize` is not supported", "`rules`"),
        ("credentials: [{host: '*.a.test', env: A}]", "must be one host", ""),
        ("source: http://a.test/p", "https://", ""),
        ("expires: 2027-13-45", "p.yaml:1: `expires` is not a date", "2030-12-31"),
        ("expires: 03/04/2099", "p.yaml:1: `expires` is not a date", "2030-12-31"),
        ("network:\n\tallow: []", "p.yaml:2: not valid YAML", "tabs"),
        ("version: 1\n---\nversion: 2", "not valid YAML", ""),
        ("version: !!python/object/apply:os.getpid []", "p.yaml:1:", ""),
        ("rules: [{name: a, decision: deny, commands: [git\xa0push]}]", "no-break space", ""),
        ("filesystem:\n  deny: [a, my\xa0notes]", "p.yaml:2: `deny` holds a no-break space", "plain space"),
        ("agent: {redaction: {files: [{path: a\xa0b, format: ini, fields: [a]}]}}", "`path` holds a no-", ""),
        ("```yaml\nversion: 1\n```", "p.yaml:1: not valid YAML", "fence"),
        ("- a", "must be a mapping", ""),
        ("a: " + "[" * 500, "more than 50 levels", ""),
        ("policies: &a [{policies: *a}]", "more than 100,000 values", ""),
        (
            "0: &a0 x\n" + "".join(f"{n + 1}: &a{n + 1} [*a{n},*a{n},*a{n}]\n" for n in range(20)),
            "100,000",
            "",
        ),
        ("#" * (2 << 20), "larger than 1 MiB", ""),
        (b"# caf\xe9", "not text in UTF-8", "UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named_with_its_line(text, message, hint):
    with pytest.raises(WardenError) as caught:
        parse(text)
    assert message in caught.value.message and hint in caught.value.hint


CLEAN = "env: {allow: [NO, '1.10']}\nrules:\n  - {name: é, decision: deny}\nnetwork: {publish: [80]}\n"


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"---\n\n{CLEAN}mcp:\n...\n".encode(),
        CLEAN.replace("deny", "Deny").replace("80", "'80'").replace("'1.10'", "1.10").encode(),
        CLEAN.replace("name: é,", "<<: {name: é, decision: allow},").encode(),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(data):
    assert parse(data) == parse(CLEAN)
    assert parse(data).env.allow == ("NO", "1.10")


@pytest.mark.parametrize(
    "typed", ["2099-03-04", "'2099-03-04'", "2099-03-04 00:00", "2099-03-04T05:30+05:30"]
)
def test_expires_may_be_a_day_or_lack_seconds(user, load, typed):
    user.write(USERS, f"expires: {typed}")
    assert load().merged.expires == parse("expires: 2099-03-04T00:00:00Z").expires


WORDS = "rules name decision deny paths limits tool_calls soft expires network allow policies 1 ~".split()  # noqa: SIM905
SIGNS = [": ", "\n", "  ", "- ", "[", "]", "{", "}", ", ", "&a ", "*a", "<<", "!!int ", "!!binary ", "? "]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(WORDS + SIGNS), max_size=16))
def test_any_text_loads_or_is_refused_clearly(pieces):
    try:
        assert isinstance(parse("".join(pieces)), Document)
    except WardenError as error:
        assert error.message.startswith("p.yaml")


def test_documents_are_merged_and_their_origin_caps_their_scope(user, load):
    user.write("../../etc/warden.yaml", "env: {allow: [A, 'B*']}\nlimits: {tool_calls: {soft: 9, hard: 900}}")
    user.write(USERS, "scope: organization\nnetwork: {allow: [a.test]}\nenv: {allow: [BB, C]}")
    given = user.write(
        "~/p/given.yaml", "scope: team\nnetwork: {allow: [b.test]}\nfilesystem: {read: [docs]}"
    )
    user.write("warden.yaml", "scope: organization\nlimits: {tool_calls: {soft: 50, hard: 60}}")
    policies = load(policy=str(given), allow_hosts=["c.test"])
    assert [source.scope for source in policies.sources] == ["organization", "team", *["session"] * 3]
    assert policies.merged.network.allow == ("a.test", "b.test", "c.test")
    assert policies.merged.env.allow == ("BB",)
    assert policies.merged.filesystem.read == (str(user.home / "p/docs"),)
    assert (policies.limits["tool_calls"].soft, policies.limits["tool_calls"].hard) == (9, 60)


def test_an_untrusted_project_only_restricts(user, load):
    user.write(
        "agent-shield.yaml",
        """
        source: https://a.test/p
        filesystem: {write: ["~"], deny: [x]}
        network: {allow: [a.test], publish: [80], fetch: [a.test]}
        credentials: [{env: A, host: a.test}]
        agent:
          workspace: /
          redaction: {apply: review, env: [B], reveal: ["*"]}
          secret_exec: {profiles: {a: {url: "https://a.test", env: A}}}
        mcp: {allow: [a]}
        limits: {tool_calls: {soft: 5, hard: 900}, terminals_open: {soft: 50, hard: 90}}
        rules: [{name: a, decision: allow}, {name: b, decision: ask}]
        """,
    )
    policies = load()
    assert policies.merged == parse("filesystem: {deny: [x]}\nagent: {redaction: {apply: review, env: [B]}}")
    assert [(limit.soft, limit.hard) for limit in policies.limits.values()][:2] == [(5, 200), (4, 8)]
    assert [rule.name for rule in policies.sources[-1].document.rules] == ["b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agent: {workspace: project}", "not one of the policy's grants"),
        ("filesystem: {write: [/]}\nagent: {workspace: /}", "holds the whole home folder"),
        ("filesystem: {write: [.]}\nagent: {workspace: '~'}", "holds the whole home folder"),
        ("expires: 2020-01-01T00:00:00Z", "expired on 2020-01-01"),
        ("source: https://a.test/p", "only in the system's or the user's file"),
    ],
)
def test_a_policy_that_cannot_hold_stops_the_session(user, load, text, message):
    with pytest.raises(WardenError, match=message):
        load(policy=str(user.write("~/given.yaml", text)))


def test_only_a_policy_for_this_run_makes_the_project_read_only(user, load):
    text = "filesystem: {read: [~/project]}"
    user.write(USERS, text)
    assert not load().read_only
    assert load(policy=str(user.write("~/given.yaml", text))).read_only


GRANT = "filesystem: {read: [~/notes]}"


@pytest.mark.parametrize(
    ("place", "flags", "closed"),
    [
        (USERS, (), False),
        ("warden.yaml", (), False),
        ("warden.yaml", ("--policy", "warden.yaml"), True),
        ("~/given.yaml", ("--policy", "../given.yaml"), True),
    ],
)
def test_a_grant_closes_the_home_only_in_a_policy_for_the_run(user, place, flags, closed):
    user.write("~/notes/a", "granted\n")
    user.write("~/.npmrc", "registry=https://npm.corp.example/\n")
    user.write(place, GRANT)
    assert user.warden("trust", "--yes").returncode == 0
    seen = user.inside("cat ~/notes/a ~/.npmrc; git config user.email", *flags).stdout
    usual = "" if closed else "registry=https://npm.corp.example/\npat@example.com\n"
    assert seen == f"granted\n{usual}"


def test_the_files_origin_says_whether_a_grant_closes_and_not_its_scope(user, load, office):
    user.write(USERS, f"scope: organization\n{GRANT}")
    assert not load(read=["/srv"]).closed
    system = user.write("../../etc/warden.yaml", f"scope: session\n{GRANT}")
    assert load().closed
    system.unlink()
    office.text = f"scope: session\n{GRANT}"
    user.write(USERS, f"source: {office.url}")
    assert load().closed


def explain(user, *arguments, **options):
    result = user.warden("policy", "explain", "--json", *arguments, **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_agent_shields_policies_load_unchanged(user):
    given = str(user.write("~/shield.yaml", SHIELD))
    assert explain(user, "--policy", given, "--", "make")["decision"] == "allow"
    pushed = explain(user, "--policy", given, "--", "git push > log.txt")
    assert (pushed["decision"], pushed["risk"], pushed["rule"]) == ("deny", "sensitive", "no pushes")


@pytest.mark.parametrize(
    ("arguments", "decision", "risk", "rule"),
    [
        (["--", "git status"], "allow", "read-only", "read-only commands"),
        (["--", "./build.sh"], "ask", "ordinary", "other commands"),
        (["--", "rm", "-rf", "a b"], "ask", "sensitive", "other commands"),
        (["--effect", "write", "--path", ".git/hooks/x"], "ask", "sensitive", "protected paths"),
        (["~/.aws/credentials"], "deny", "sensitive", "unlisted paths"),
        (["--profile", "claude", "api.anthropic.com"], "allow", "ordinary", "profile hosts"),
        (["--host", "https://example.com/a"], "ask", "sensitive", "other hosts"),
    ],
)
def test_explain(user, arguments, decision, risk, rule):
    found = explain(user, *arguments)
    assert (found["decision"], found["risk"], found["rule"]) == (decision, risk, rule)


def test_show_gives_each_line_and_its_origin(user):
    user.write(USERS, "network: {allow: [a.test]}")
    user.write("warden.yaml", 'filesystem: {deny: ["\\e[2J"]}\nnetwork: {allow: [b.test]}')
    shown = user.warden("policy", "show").stdout
    assert shown.startswith(
        f"{USERS} (session)\n  network.allow: a.test\n"
        "~/project/warden.yaml (project)\n  filesystem.deny: \\x1b[2J\n"
        "Warden's defaults (default)\n  limits.tool_calls.soft: 100\n"
    )
    assert shown.endswith('off until `warden trust`\n  network.allow: "b.test"\n')


@pytest.fixture
def registry(user):
    """The user's own package registry, on loopback."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"a package")

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        user.write("~/.npmrc", f"registry=http://localhost:{server.server_port}/\n")
        yield f"localhost:{server.server_port}"
        server.shutdown()


def test_an_untrusted_projects_empty_allow_list_closes_the_registries(user, registry):
    download = f"curl -s http://{registry}/left-pad; echo ' ran'"
    user.write("warden.yaml", "network: {allow: [not-trusted.test]}")
    assert user.inside(download).stdout == "a package ran\n"
    user.write("warden.yaml", "network: {allow: []}")
    for _ in ("parsed", "remembered"):
        refused = user.inside(f"{download}; echo 'version: 2' >warden.yaml")
        assert refused.stdout.endswith(" ran\n") and "a package" not in refused.stdout
        assert "closes the package registries (~/project/warden.yaml)" in refused.stderr
        assert f"--allow-host {registry}" in refused.stderr
        assert user.read("warden.yaml") == "network: {allow: []}"
    assert user.inside(download, "--allow-host", registry).stdout == "a package ran\n"
    shown = user.warden("policy", "show").stdout
    assert "~/project/warden.yaml (project)\n  network.allow: []\n" in shown
    assert "downloads from" not in shown
    assert explain(user, "--host", "pypi.org")["origin"] == "~/project/warden.yaml"


def test_the_shipped_schema_and_reference_are_current(user):
    schema = json.loads(user.warden("policy", "schema").stdout)
    assert schema == json.loads((CHECKOUT / "schema/policy.schema.json").read_text())
    manual = (CHECKOUT / "docs/policy.md").read_text()
    assert user.run(sys.executable, str(CHECKOUT / "schema/reference.py")).stdout.strip() in manual
    examples = re.findall(r"```yaml\n(.*?)```", manual, re.S)
    assert examples
    for example in examples:
        parse(example)
        jsonschema.validate(yaml.safe_load(example), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"network": {"alow": []}}, schema)


@pytest.fixture
def office(user, monkeypatch):
    """The organization's server, over TLS."""
    key, certificate = str(user.root / "key.pem"), str(user.root / "certificate.pem")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=office".split()  # noqa: SIM905
    user.run(
        "openssl", *request, "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate
    )

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            self.send_response(server.status)
            self.send_header("Location", "http://127.0.0.1:1/")
            self.send_header("Content-Length", str(len(server.text)))
            self.end_headers()
            self.wfile.write(server.text.encode())

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.requests, server.status = 0, 200
    server.text = "rules: [{name: no make, decision: deny, commands: ['^make']}]"
    server.url, server.env = f"https://127.0.0.1:{server.server_port}/p.yaml", {"SSL_CERT_FILE": certificate}
    monkeypatch.setenv("SSL_CERT_FILE", certificate)
    user.write(USERS, f"source: {server.url}\nrules: [{{name: all, decision: allow}}]")
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_the_organizations_document_is_fetched_once_and_comes_first(user, office):
    unverified = user.warden("--", "touch", "ran")
    assert unverified.returncode == 125 and "certificate verify failed" in unverified.stderr
    assert not user.path("ran").exists()
    for _ in range(2):
        found = explain(user, "--", "make", env=office.env)
        assert (found["decision"], found["scope"], found["origin"]) == ("deny", "organization", office.url)
    assert office.requests == 1


@pytest.mark.parametrize(("status", "text"), [(500, "{}"), (302, "{}"), (200, "<html>"), (200, "")])
def test_its_cached_copy_serves_until_it_expires(office, load, monkeypatch, status, text):
    load()
    office.status, office.text, now = status, text, time.time()
    monkeypatch.setattr(time, "time", lambda: now + organization.FRESH_SECONDS + 1)
    assert load().sources[0].document.rules[0].name == "no make"
    assert office.requests == 2
    monkeypatch.setattr(time, "time", lambda: now + organization.LONGEST_SECONDS + 1)
    with pytest.raises(WardenError, match="its cached copy has expired"):
        load()
