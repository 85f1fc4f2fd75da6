"""Build tools work inside, and what they made goes on working outside, and the other way round."""

import contextlib
import os
import shutil
import time
from functools import partial
from subprocess import PIPE

import pytest

from tests.day import registries
from tests.day.forge import free_port, keep_running
from tests.proxy.servers import SECRET, Internet
from tests.terminal import until
from tests.user import TOOLS, WARDEN

LISTENER = """
const socket = new WebSocket(process.argv[1], "vite-hmr");
socket.onmessage = ({data}) => console.log(JSON.parse(data).type);
setTimeout(process.exit, 60000);
"""


@pytest.fixture
def user(user):
    user.env["PATH"] += f":{TOOLS}/uv/bin"
    user.write(".env", f"API_KEY={SECRET}\n")
    with contextlib.ExitStack() as stack:
        registries.serve(user, Internet(user.root, stack))
        yield user


def output(result):
    assert result.returncode == 0 and "blocked" not in result.stderr, result.stdout + result.stderr
    return result.stdout


def test_a_virtual_environment(user):
    assert "hello from greet" in output(
        user.inside("python3 -m venv v && v/bin/pip install greet && v/bin/greet")
    )
    assert output(user.outside("v/bin/greet")) == "hello from greet\n"


def test_uv(user):
    assert "hello from greet" in output(user.inside("uv init --bare && uv add greet && uv run greet"))
    assert output(user.outside(".venv/bin/greet && rm -r .venv")) == "hello from greet\n"
    output(user.warden("uv", "sync"))
    assert output(user.outside("uv run --offline greet")) == "hello from greet\n"


def test_npm(user):
    user.write("package.json", "{}")
    output(user.warden("npm", "install", "greet"))
    assert "hello from wave" in output(user.inside("npm install wave && npx wave"))
    assert output(user.outside("npm ls -s >/dev/null && npx greet")) == "hello from greet\n"


@pytest.mark.parametrize("guard", [["warden"], ["warden", "--", "env"]], ids=" ".join)
@pytest.mark.parametrize("version", ["pnpm", "pnpm-10"])
def test_a_pnpm_monorepo_from_a_subfolder(user, guard, version):
    web = registries.monorepo(user)
    if version != "pnpm":
        user.env["PATH"] = f"{TOOLS}/pnpm-10/node_modules/.bin:{user.env['PATH']}"
        assert user.outside("pnpm --version").stdout.startswith("10.")
    output(user.run(*guard, "pnpm", "install", cwd=web))
    # pnpm refuses to go on if the store's path has changed since.
    used = output(user.outside("pnpm add -s wave && node -p 'require(`ui`) + require(`greet`)'", cwd=web))
    assert used.endswith("ui says hello from greet\n")
    output(user.run(*guard, "pnpm", "remove", "greet", cwd=web))
    assert output(user.outside("pnpm exec wave", cwd=web)) == "hello from wave\n"
    assert user.git("status", "-s").split() == ["M", "apps/web/package.json", "??", "pnpm-lock.yaml"]


def test_cargo(user):
    user.write("Cargo.toml", '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n')
    user.write("src/main.rs", 'fn main() { println!("{}", greet::TEXT) }')
    assert output(user.inside("cargo add greet && cargo run")) == "hello from greet\n"
    assert output(user.inside("cargo run --offline")) == "hello from greet\n"  # Its cache has lasted.
    assert not user.path("~/.cargo").exists()
    assert output(user.outside("target/debug/app && cargo run")) == "hello from greet\n" * 2


def test_make(user):
    user.write("Makefile", "app: main.o text.o\n\tcc -o $@ $^\n")
    user.write("main.c", "int text(void); int main(void) { return text(); }")
    user.write("text.c", "int text(void) { return 3; }")
    assert user.inside("make -j2 && ./app").returncode == 3
    assert user.outside("make -q && ./app").returncode == 3
    user.write("text.c", "int text(void) { return 4; }")
    assert user.inside("make && ./app").returncode == 4


@pytest.mark.skipif(not shutil.which("chromium"), reason="no Chromium here")
def test_headless_chromium_with_its_own_sandbox(user):
    user.write("index.html", "<script>document.write(6 * 7)</script>")
    script = """python3 -m http.server 8000 & until curl -so /dev/null localhost:8000; do sleep 0.1; done
        chromium --headless --disable-gpu --screenshot --dump-dom http://localhost:8000"""
    assert "<body>42" in output(user.inside(script))
    assert user.path("screenshot.png").read_bytes().startswith(b"\x89PNG")
    assert not user.path("~/.config").exists()


def test_playwrights_browsers_are_lent_and_the_cache_still_lasts(user):
    browser = user.write("~/.cache/ms-playwright/chromium-1/chrome", "#!/bin/sh\necho browser\n")
    browser.chmod(0o755)
    script = """cd $PLAYWRIGHT_BROWSERS_PATH; chromium-1/chrome; echo planted >chromium-1/chrome
        echo run >>~/.cache/runs; cat ~/.cache/runs"""
    assert [user.inside(script).stdout for _ in range(2)] == ["browser\nrun\n", "browser\nrun\nrun\n"]


def test_vite_reloads_when_an_editor_saves_outside(user):
    user.write("index.html", '<script type="module" src="/src/main.js"></script>')
    user.write("src/main.js", "console.log('first')")
    port = str(free_port())

    def page():
        return user.run("curl", "-s", f"127.0.0.1:{port}/src/main.js").stdout

    def save_by_rename(text):
        os.replace(user.write("src/main.js.tmp", text), user.path("src/main.js"))

    def is_served_after(save, text):
        """Vite serves from memory until it hears of a change, and ignores one that comes too soon."""
        save(f"console.log('{text}')")
        time.sleep(0.2)
        return text in page()

    with contextlib.ExitStack() as stack:
        keep_running(user, stack, WARDEN, "--publish", port, "--", "vite", "--port", port)
        until(lambda: "first" in page())
        browser = keep_running(user, stack, "node", "-e", LISTENER, f"ws://127.0.0.1:{port}", stdout=PIPE)
        assert browser.stdout.readline() == "connected\n"
        for save, text in ((save_by_rename, "second"), (user.path("src/main.js").write_text, "third")):
            until(partial(is_served_after, save, text))
            assert browser.stdout.readline() == "full-reload\n"


def test_a_login_shell_finds_the_users_tools(user):
    assert output(user.warden("--", "bash", "-lc", "command -v node")) == f"{shutil.which('node')}\n"


def test_a_global_install_is_refused_with_its_reason(user):
    user.write("~/.npmrc", "prefix=~/.npm-global\n")
    result = user.warden("npm", "install", "-g", "greet")
    assert result.returncode and "a global install cannot be guarded" in result.stderr
    assert not user.path("~/.npm-global").exists()
    assert user.outside("npm install -sg greet && ~/.npm-global/bin/greet").stdout == "hello from greet\n"
