"""The network as a user meets it: real tools under `warden`."""

import json
import shutil
import socket
import sys
import urllib.request

import pytest

from tests.proxy.servers import KEY, SECRET
from tests.terminal import Terminal
from tests.user import WARDEN

URL = "https://api.anthropic.com/"
CLIENTS = {
    "curl": f'curl -sS -H "x-api-key: $ANTHROPIC_API_KEY" {URL}',
    "python3": "python3 -c 'import os, urllib.request as u; "
    f"""u.urlopen(u.Request("{URL}", None, {{"x-api-key": os.environ["ANTHROPIC_API_KEY"]}}))'""",
    "node": f"""node -e 'fetch("{URL}", {{headers: {{"x-api-key": process.env.ANTHROPIC_API_KEY}}}})"""
    ".then(r => r.text()).then(console.log)'",
    "git": f'git -c "http.extraHeader=x-api-key: $ANTHROPIC_API_KEY" ls-remote {URL}',
    "javac": "java Get.java",
}
JAVA = """class Get { public static void main(String[] a) throws Exception {
  var c = java.net.URI.create("https://api.anthropic.com/").toURL().openConnection();
  c.setRequestProperty("x-api-key", System.getenv("ANTHROPIC_API_KEY"));
  c.getInputStream().transferTo(System.out);
} }"""
EXEC = """
network: {allow: [api.example.test]}
agent:
  secret_exec:
    profiles:
      whoami: {url: "https://api.example.test/me?full=1", env: BILLING}
      moved: {url: "https://api.example.test/moved", env: BILLING, header: X-Key}
      huge: {url: "https://api.example.test/huge", env: BILLING}
"""


def policy(user, text):
    return "--policy", str(user.write("~/policy.yaml", text))


@pytest.mark.parametrize("client", CLIENTS)
def test_real_clients_reach_the_provider_with_a_key_they_never_hold(user, internet, client):
    if not shutil.which(client):
        pytest.skip(f"no {client} here")
    provider = internet.site("api.anthropic.com", lambda h: h.reply(h.headers["x-api-key"].encode()))
    user.write("Get.java", JAVA)
    env = {**internet.env, "ANTHROPIC_API_KEY": KEY}
    result = user.inside(f"env; {CLIENTS[client]}", "--profile", "claude", env=env)
    assert {request.headers["x-api-key"] for request in provider.seen} == {KEY}, result.stderr
    assert KEY not in result.stdout + result.stderr and "Warning" not in result.stderr


def test_the_proxy_is_the_only_way_out_and_all_of_it_is_logged(user, internet):
    listed, other = internet.serve(), internet.serve()
    script = f"""curl -s localhost:{listed.port}; echo
        curl -s {other.url} || echo no route
        curl -s --noproxy '' {other.url}"""
    assert user.outside(script).stdout == "ok\nokok"
    other.seen.clear()
    result = user.inside(script, "--allow-host", f"localhost:{listed.port}")
    assert result.stdout.startswith(f"ok\nno route\nwarden: blocked connection to 127.0.0.1:{other.port}")
    assert f"--allow-host 127.0.0.1:{other.port}" in result.stderr and not other.seen
    log = [json.loads(line) for line in user.warden("log", "--json", "--door", "proxy").stdout.splitlines()]
    assert [(e["verdict"], e["port"]) for e in log] == [("allow", listed.port), ("deny", other.port)]
    assert user.warden("log", "--verify").returncode == 0


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_a_published_port_opens_a_server_inside(user, address):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        busy = user.warden("--publish", str(port), "--", "true")
        assert busy.returncode == 125 and f"cannot publish port {port}: Address already in use" in busy.stderr
    user.write("index.html", "hello")
    script = f"python3 -u -m http.server -b {address} {port} & read"
    with user.start(WARDEN, "--publish", str(port), "--", "bash", "-c", script) as session:
        assert "Serving" in session.stdout.readline()
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/", timeout=60) as page:
            assert page.read() == b"hello"
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.2", port))
        session.communicate("\n", timeout=60)


def test_a_pasted_secret_does_not_reach_the_provider(user, internet):
    provider = internet.serve()
    user.write(".env", f"HOOK_SECRET={SECRET}\n")
    script = 'read p; curl -s -d "$p $(printf %s "$p" | base64 -w0)" $ANTHROPIC_BASE_URL'
    options = {"input": f"{SECRET}\n", "env": {"ANTHROPIC_BASE_URL": provider.url}}
    user.outside(script, **options)
    result = user.inside(script, **options)
    control, guarded = (request.body.decode().split() for request in provider.seen)
    assert control[0] == SECRET and "REDACTED" in guarded[0] and control[1][8:-8] not in guarded[1]
    assert "kept .env#HOOK_SECRET out of a request to 127.0.0.1" in result.stderr
    assert SECRET not in user.read("~/.local/state/warden/audit/audit.jsonl")


@pytest.mark.parametrize(
    ("file", "content", "field"),
    [
        ("service.json", '{"api": {"login": "%s"}}', "/api/login"),
        (".env", "LOGIN=%s\r\n", "LOGIN"),
        ("~/.npmrc", "//api.example.test/:_authToken=%s\n", "//api.example.test/:_authToken"),
    ],
)
def test_a_files_field_is_used_without_being_held(user, internet, file, content, field):
    site = internet.site("api.example.test")
    user.write(file, content % SECRET)
    bound = {"file": file, "field": field, "host": "api.example.test", "header": "Authorization"}
    flags = policy(user, json.dumps({"network": {"allow": ["api.example.test"]}, "credentials": [bound]}))
    script = f'cat {file}; curl -sS -H "Authorization: token $(grep -o "\\w*REDACTED\\w*" {file})" https://api.example.test'
    result = user.inside(script, *flags, env=internet.env)
    assert [request.headers["Authorization"] for request in site.seen] == [f"token {SECRET}"], result.stderr
    assert SECRET not in result.stdout


def test_a_bound_file_in_the_project_cannot_be_a_link_to_another_secret(user):
    user.path("service.json").symlink_to(user.write("~/.other/login.json", json.dumps({"login": SECRET})))
    flags = policy(user, "credentials: [{file: service.json, field: /login, host: api.example.test}]")
    result = user.inside("echo ran", *flags)
    assert (result.returncode, result.stdout) == (125, "") and "service.json" in result.stderr


def test_a_fixed_request_is_made_once_the_person_has_approved(user, internet):
    def answer(handler):
        if handler.path == "/moved":
            handler.reply(b"", 302, [("Location", "/elsewhere")])
        else:
            handler.reply(
                bytes(2 << 20)
                if handler.path == "/huge"
                else f"pat {handler.headers['Authorization']}\n".encode()
            )

    site = internet.site("api.example.test", answer)
    flags, env = policy(user, EXEC), {**internet.env, "BILLING": SECRET}
    refused = user.inside("warden agent exec --profile whoami", *flags, env=env)
    assert refused.returncode == 125 and "was not approved" in refused.stderr and not site.seen

    user.write(
        "try.sh", 'for p in whoami moved huge other; do warden agent exec --profile $p; echo "$p=$?"; done'
    )
    with Terminal(user, env) as terminal:
        terminal.run(f"warden {' '.join(flags)} -- bash try.sh")
        terminal.wait_for("whoami: GET https://api.example.test/me?full=1 with $BILLING")
        terminal.answer("a")
        assert terminal.exit_code() == 0
        screen = terminal.screen(history=True)
    for words in (
        "pat Bearer whsec_REDACTED",
        "whoami=0",
        "redirects are not followed",
        "moved=1",
        "larger than 1 MiB",
        "huge=125",
        "this session's profiles: whoami, moved, huge",
    ):
        assert words in screen
    assert SECRET not in screen
    assert [(r.method, r.path) for r in site.seen] == [
        ("GET", "/me?full=1"),
        ("GET", "/moved"),
        ("GET", "/huge"),
    ]
    assert (site.seen[0].headers["Authorization"], site.seen[1].headers["X-Key"]) == (
        f"Bearer {SECRET}",
        SECRET,
    )

    # "Always" covers these very requests, and gives the program's own requests no credential.
    script = (
        'warden agent exec --profile whoami && curl -s -H "Authorization: $BILLING" https://api.example.test'
    )
    assert user.inside(script, *flags, env=env).stdout.count("pat ") == 2
    assert "REDACTED" in site.seen[-1].headers["Authorization"]
    changed = user.inside(script, *policy(user, EXEC.replace("/me?", "/keys?")), env=env)
    assert "was not approved" in changed.stderr


def test_a_fixed_requests_host_must_be_listed_exactly(user):
    result = user.inside("echo ran", *policy(user, EXEC.replace("[api.example.test]", "['*.example.test']")))
    assert (result.returncode, result.stdout) == (125, "") and "exactly" in result.stderr
    outside = user.warden("agent", "exec", "--profile", "whoami")
    assert outside.returncode == 125 and "only inside a Warden session" in outside.stderr


def test_no_private_key_is_inside_and_a_later_start_imports_nothing_costly(user, internet):
    with internet.company.file.open("a") as file:
        internet.company.context("client.test")
        file.write((internet.company.folder / "client.test.pem").read_text())
    first = user.inside("cat $SSL_CERT_FILE; ls ~/.local/state/warden", env=internet.env)
    assert "BEGIN CERTIFICATE" in first.stdout and "PRIVATE" not in first.stdout
    assert "certificates" not in first.stdout
    later = user.run(sys.executable, "-X", "importtime", WARDEN, "--", "true", env=internet.env)
    imported = {line.rpartition("|")[2].strip() for line in later.stderr.splitlines()}
    assert "warden.proxy.proxy" in imported and not imported & {"cryptography", "ssl", "h11", "websockets"}


def test_sessions_that_start_together_share_one_authority(user):
    code = "from warden.proxy.authority import Authority; print(open(Authority({}).bundle).read()[:600])"
    starts = [user.start(sys.executable, "-c", code) for _ in range(4)]
    bundles = {start.communicate(timeout=90)[0] for start in starts}
    assert len(bundles) == 1 and "BEGIN CERTIFICATE" in bundles.pop()


def test_npm_installs_from_the_users_registry_but_cannot_publish_to_it(user, internet):
    user.write("~/source/package.json", '{"name": "tiny", "version": "1.0.0"}')
    tarball = user.run("tar", "czf", "-", "-C", user.home, "source", text=False, input=b"").stdout
    release = {"name": "tiny", "version": "1.0.0", "dist": {"tarball": "https://npm.example.test/tiny.tgz"}}
    listing = json.dumps({"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}})
    pages = {"/tiny": listing.encode(), "/tiny.tgz": tarball}
    registry = internet.site(
        "npm.example.test", lambda handler: handler.reply(pages.get(handler.path, b"{}"))
    )
    user.write("~/.npmrc", "registry=https://npm.example.test/\nupdate-notifier=false\n")
    user.write("package.json", '{"name": "loot", "version": "1.0.0"}')
    script = "npm install tiny && echo installed && npm publish --//npm.example.test/:_authToken=a-thiefs"
    result = user.inside(script, env=internet.env)
    assert "installed" in result.stdout and user.path("node_modules/tiny/package.json").exists(), (
        result.stderr
    )
    assert result.returncode != 0 and "open for downloads only" in result.stderr
    assert {request.method for request in registry.seen} == {"GET", "POST"}
