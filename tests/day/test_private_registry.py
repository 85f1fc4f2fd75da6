"""The user's own registry, with the login in the user's own settings."""

import base64
import contextlib
import json

import pytest

from tests.proxy.servers import Internet
from tests.user import TOOLS

TOKEN = "Lk8Vq2Zx" + "7Nw4Tb1Rm6Yc9Dh3Fs5Jg0P"
BASIC = base64.b64encode(f"pat:{TOKEN}".encode()).decode()
ENCODED = base64.b64encode(TOKEN.encode()).decode()
HOST = "packages.corp.test"
NPMRC = {
    "token": f"//{HOST}/npm/:_authToken={TOKEN}",
    "variable": f'//{HOST}/npm/:_authToken="${{CORP_TOKEN}}"\r',
    "auth": f"//{HOST}/npm/:_auth = {BASIC}",
    "password": f"//{HOST}/npm/:username=pat\n//{HOST}/npm/:_password={ENCODED}",
}


@pytest.fixture
def registry(user):
    def serve(handler):
        given = handler.headers["Authorization"]
        version = {"name": "@corp/ui", "version": "1.2.3", "description": given}
        body = {"name": "@corp/ui", "dist-tags": {"latest": "1.2.3"}, "versions": {"1.2.3": version}}
        if given not in (f"Bearer {TOKEN}", f"Basic {BASIC}"):
            handler.reply(b"{}", 401)
        elif "/simple/" in handler.path:
            handler.reply(b'<a href="ui-1.2.3-py3-none-any.whl">ui</a>', 200, [("Content-Type", "text/html")])
        else:
            handler.reply(json.dumps(body).encode(), 200, [("Content-Type", "application/json")])

    with contextlib.ExitStack() as stack:
        internet = Internet(user.root, stack)
        user.env |= internet.env | {"CORP_TOKEN": TOKEN, "npm_config_update_notifier": "false"}
        yield internet.site(HOST, serve)


@pytest.mark.parametrize("form", NPMRC)
def test_npm_downloads_with_a_login_that_it_never_holds(user, registry, form):
    user.write("~/.npmrc", f"@corp:registry=https://{HOST}/npm/\n{NPMRC[form]}\n")
    result = user.inside("cat ~/.npmrc; env; npm view @corp/ui version description")
    assert "version = '1.2.3'" in result.stdout, result.stderr
    assert TOKEN not in result.stdout and BASIC not in result.stdout


@pytest.mark.parametrize("place", ["file", "variable", "netrc"])
def test_pip_downloads_with_a_login_that_it_never_holds(user, registry, place):
    url = f"https://{HOST}/simple/" if place == "netrc" else f"https://pat:{TOKEN}@{HOST}/simple/"
    if place == "variable":
        user.env["PIP_INDEX_URL"] = url
    else:
        user.write("~/.config/pip/pip.conf", f"[global]\nindex-url = {url}\n")
    if place == "netrc":
        user.write("~/.netrc", f"machine {HOST} login pat password {TOKEN}\n")
    pip = f"{TOOLS}/uv/bin/pip --disable-pip-version-check --no-input index versions ui"
    result = user.inside(f"cat ~/.config/pip/pip.conf ~/.netrc; env; {pip}", "--read", f"{TOOLS}/uv")
    assert "ui (1.2.3)" in result.stdout and TOKEN not in result.stdout, result.stderr


def test_the_token_goes_with_no_upload_and_a_projects_rc_file_binds_nothing(user, registry):
    send = f'curl -s -H "Authorization: Bearer $CORP_TOKEN" https://{HOST}/npm/x'
    user.write(".npmrc", f"registry=https://{HOST}/npm/\n{NPMRC['variable']}\n")
    user.inside(send, "--allow-host", HOST)
    user.write("~/.npmrc", user.read(".npmrc"))
    user.inside(f"{send} -X PUT -d x; {send} -X GET -d x; {send}", "--allow-host", HOST)
    assert [TOKEN in request.headers["Authorization"] for request in registry.seen] == [
        False,
        False,
        False,
        True,
    ]


@pytest.mark.parametrize("name", ["registries", "our mirror"])
def test_no_name_of_a_rule_makes_an_upload_a_download(user, registry, name):
    user.write("~/.npmrc", f"registry=https://{HOST}/npm/\n{NPMRC['variable']}\n")
    user.write("~/.config/warden/warden.yaml", f"rules: [{{name: {name}, decision: allow, hosts: [{HOST}]}}]")
    send = f'curl -s -H "Authorization: Bearer $CORP_TOKEN" https://{HOST}/npm/x'
    user.inside(f"{send} -X PUT; {send} -X DELETE; {send}")
    assert [TOKEN in request.headers["Authorization"] for request in registry.seen] == [False, False, True]
