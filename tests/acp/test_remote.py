import json
import re
import stat

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.acp.transcript import PUPPET
from tests.user import WARDEN

SECRET = "hunter2-" + "Zq81xKw0pLm4"
TOKEN = "a-token-that-is-long-enough"
INITIALIZE = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": 1}}


@pytest.fixture
def listen(user):
    listeners = []

    def listen(*flags, env=None):
        listeners.append(
            user.start(WARDEN, "acp", "--workspace", user.project, *flags, "--", *PUPPET, env=env)
        )
        return re.search(r"wss?://\S+", listeners[-1].stderr.readline())[0]

    yield listen
    for listener in listeners:
        listener.terminate()
        assert "Traceback" not in listener.communicate(timeout=60)[1]


def status(url, **options):
    try:
        with connect(url, **options):
            return 101
    except InvalidStatus as error:
        return error.response.status_code


def test_each_connection_gets_a_guarded_agent_of_its_own(user, listen, start):
    user.write(".env", f"DB_PASSWORD={SECRET}\n")
    url = listen("--listen")
    assert url == "ws://127.0.0.1:8765/acp"
    assert stat.S_IMODE(user.path("~/.config/warden/acp-token").stat().st_mode) == 0o600
    first, second = (start("--connect", url, agent=None) for _ in range(2))
    login = {"id": "a", "name": "A", "type": "terminal", "args": ["--policy", "x"]}
    assert first.initialize(_meta={"puppet": {"authMethods": [login]}})["result"]["authMethods"] == []
    second.initialize()
    first.new_thread()
    assert first.prompt({"type": "text", "text": "x" * (10 << 20)})["length"] > 10 << 20
    request = first.permission_to_run("make")
    first.choose("yes")
    assert first.outcome(request) == "yes"
    output = first.inside("cat .env ~/.config/warden/acp-token; touch /tmp/first")
    assert "DB_PASSWORD=" in output and SECRET not in output and "No such file" in output
    assert first.close() == 0
    assert "No such file" in second.inside("ls /tmp/first")
    second.pull("exit", code=3, words="")
    assert second.process.wait(60) == 125


def test_the_token_and_the_origin_are_checked(user, listen):
    url = listen("--listen", "0", "--allow-origin", "https://ide.test", env={"WARDEN_ACP_TOKEN": TOKEN})
    bearer = {"additional_headers": {"Authorization": f"Bearer {TOKEN}"}}
    assert status(url) == status(f"{url}?token=wrong") == status(f"{url}?token=%C3%A9") == 401
    assert status(url, additional_headers={"Authorization": "Bearer "}) == 401
    assert status(url, origin="https://evil.test", **bearer) == status(url, origin="null", **bearer) == 403
    with connect(f"{url}?token={TOKEN}", origin="https://ide.test") as browser:
        browser.send(json.dumps(INITIALIZE, indent=2))
        assert [json.loads(browser.recv(60)) for _ in range(2)][1]["result"]["protocolVersion"] == 1
        browser.send(json.dumps({"method": "_puppet/run", "params": {"script": "env"}}))
        environment = browser.recv(60)
        assert "HOME=" in environment and "WARDEN_ACP_TOKEN" not in environment
        with pytest.raises(ConnectionClosed):
            browser.send("x" * ((64 << 20) + 1))
            browser.recv(60)
    result = user.warden("acp", "--connect", url, env={"WARDEN_ACP_TOKEN": TOKEN[::-1]})
    assert result.returncode == 125 and "401" in result.stderr


def test_any_other_address_needs_tls(user, listen, start):
    result = user.warden("acp", "--listen", "0.0.0.0:0", "--", *PUPPET)
    assert result.returncode == 125 and "needs TLS" in result.stderr
    result = user.warden("acp", "--connect", "ws://elsewhere.test:1/acp", env={"WARDEN_ACP_TOKEN": TOKEN})
    assert result.returncode == 125 and "wss://" in result.stderr

    certificate, key = user.root / "cert.pem", user.root / "key.pem"
    user.run(
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"),
        *("-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key),
    )
    url = listen("--listen", "0.0.0.0:0", "--tls-cert", certificate, "--tls-key", key).replace(
        "0.0.0.0", "127.0.0.1"
    )
    assert "CERTIFICATE_VERIFY_FAILED" in user.warden("acp", "--connect", url).stderr
    talk = start("--connect", url, agent=None, env={"SSL_CERT_FILE": str(certificate)})
    assert talk.initialize()["result"]["protocolVersion"] == 1


@pytest.mark.parametrize(
    ("arguments", "token", "words"),
    [
        ([], "", "name the agent"),
        (["--listen", "port", "--", "a"], "", "HOST:PORT"),
        (["--listen", "0", "--", "a"], "short", "16 or more"),
        (["--connect", "ws://127.0.0.1:1"], "", "no token"),
        (["--connect", "ws://127.0.0.1:1"], TOKEN, "cannot connect"),
        (["--connect", "http://127.0.0.1:1"], TOKEN, "such as wss://"),
        (["--connect", "ws://127.0.0.1:1", "--policy", "x"], TOKEN, "nothing else"),
    ],
)
def test_mistakes_are_named(user, arguments, token, words):
    result = user.warden("acp", *arguments, env={"WARDEN_ACP_TOKEN": token})
    assert (result.returncode, result.stdout) == (125, "") and words in result.stderr
