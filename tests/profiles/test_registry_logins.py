"""Logins that Yarn, Bun and Cargo keep in a table beside the registry's URL."""

import base64
import contextlib

import pytest

from tests.proxy.servers import Internet

TOKEN = "Rb4Xw9Kd" + "2Mv7Qs1Ln6Zc8Hj3Tp5Gy0F"
YARN = """npmRegistryServer: https://top.test
npmAuthToken: {0}top
npmScopes:
  corp: {{npmRegistryServer: "https://scope.test", npmAuthToken: "${{CORP_TOKEN}}"}}
npmRegistries:
  //named.test: {{npmAuthIdent: "pat:{0}named"}}
"""
BUN = """[install]
registry = {{ url = "https://bun.test", token = "{0}bun" }}
[install.scopes]
corp = {{ url = "https://basic.test", username = "pat", password = "{0}basic" }}
"""


@pytest.fixture
def internet(user):
    with contextlib.ExitStack() as stack:
        internet = Internet(user.root, stack)
        user.env |= internet.env
        yield internet


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


def test_each_login_of_yarn_and_bun_goes_to_its_own_registry_and_with_no_upload(user, internet):
    user.write("~/.yarnrc.yml", YARN.format(TOKEN))
    user.write("~/.bunfig.toml", BUN.format(TOKEN))
    hosts = ("top", "scope", "named", "bun", "basic")
    sites = {host: internet.site(f"{host}.test", lambda handler: handler.reply(b"ok")) for host in hosts}
    script = r"""
        cat ~/.yarnrc.yml ~/.bunfig.toml; env
        value() { grep -oP -m1 "$1[ =:\"]+\K[^\" ]+" ~/$2; }
        top="Authorization: Bearer $(value ^npmAuthToken .yarnrc.yml)"
        curl -s -H "$top" https://top.test
        curl -s -H "$top" -X PUT https://top.test
        curl -s -H "Authorization: Bearer $CORP_TOKEN" https://scope.test
        curl -s -H "Authorization: Basic $(printf %s $(value npmAuthIdent .yarnrc.yml) | base64 -w0)" https://named.test
        curl -s -H "Authorization: Bearer $(value token .bunfig.toml)" https://bun.test
        curl -s -u "pat:$(value password .bunfig.toml)" https://basic.test
    """
    flags = ("--allow-host", "top.test", "--allow-host", "named.test")
    result = user.inside(script, *flags, env={"CORP_TOKEN": f"{TOKEN}scope"})
    assert "npmScopes" in result.stdout and TOKEN not in result.stdout
    sent = {host: [request.headers["Authorization"] for request in site.seen] for host, site in sites.items()}
    assert "REDACTED" in sent["top"].pop()
    assert sent == {
        "top": [f"Bearer {TOKEN}top"],
        "scope": [f"Bearer {TOKEN}scope"],
        "named": [basic(f"pat:{TOKEN}named")],
        "bun": [f"Bearer {TOKEN}bun"],
        "basic": [basic(f"pat:{TOKEN}basic")],
    }


@pytest.mark.parametrize("folder", [".cargo", "moved"])
def test_cargos_token_is_joined_to_its_index(user, internet, folder):
    site = internet.site("crates.test", lambda handler: handler.reply(b"ok"))
    user.write(f"~/{folder}/config.toml", '[registries.corp]\nindex = "sparse+https://crates.test/"\n')
    logins = f'[registry]\ntoken = "{TOKEN}public"\n[registries.corp]\ntoken = "{TOKEN}"\n'
    user.write(f"~/{folder}/credentials.toml", logins)
    script = r"""cat $CARGO_HOME/credentials.toml
        for token in $(grep -oP '"\K[^"]+' $CARGO_HOME/credentials.toml); do
            curl -s -H "Authorization: $token" https://crates.test/config.json
        done"""
    result = user.inside(script, env={"CARGO_HOME": str(user.path(f"~/{folder}"))})
    assert "registries.corp" in result.stdout and TOKEN not in result.stdout
    # Whichever placeholder is sent, this host never gets the token for crates.io.
    assert [request.headers["Authorization"] for request in site.seen] == [TOKEN, TOKEN]
