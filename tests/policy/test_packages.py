import shlex

import pytest

from warden import profiles
from warden.config import registries
from warden.plan import package_gate


@pytest.mark.parametrize(
    ("line", "gated"),
    [
        ("npm install", True),
        ("npm --prefix test ci", True),
        ("npm --loglevel=warn i left-pad", True),
        ("npm --location global install x", True),
        ("npm exec cowsay", True),
        ("npm exec -- tsc", False),
        ("npm test", False),
        ("npm run install", False),
        ("npm --version", False),
        ("npx cowsay", True),
        ("npx tsc", False),
        ("npx tsc@5", True),
        ("npx -p evil tsc", True),
        ("yarn", True),
        ("yarn --frozen-lockfile", True),
        ("yarn workspace web add x", True),
        ("yarn build add", False),
        ("pnpm -F web add x", True),
        ("pnpm dlx x", True),
        ("bun install", True),
        ("bun run dev", False),
        ("bunx cowsay", True),
        ("pip3 install x", True),
        ("pip list", False),
        ("uv pip install x", True),
        ("uv run pip install x", False),
        ("uvx ruff", True),
    ],
)
def test_which_commands_are_gated(user, line, gated):
    user.write("package.json", '{"scripts": {"build": "tsc", "install": "x"}}')
    user.write("node_modules/.bin/tsc", "")
    command = shlex.split(line)
    assert package_gate.installs(profiles.for_program(command[0]), command, str(user.project)) == gated


@pytest.mark.parametrize(
    ("name", "text", "found"),
    [
        (
            ".npmrc",
            "registry=https://npm.corp.test/\n@a:registry = http://a.test:81",
            "npm.corp.test:443 a.test:81",
        ),
        (".npmrc", "\ufeffregistry=https://pat:pw@Npm.Corp.test\r\n", "npm.corp.test:443"),
        (
            ".npmrc",
            "; registry=https://old.test\nhttps-proxy=http://proxy.test\ninit-author-url=https://me.test",
            "",
        ),
        (".yarnrc", 'registry "https://y.test"', "y.test:443"),
        (
            ".yarnrc.yml",
            'npmRegistryServer: "https://y.test"\nnpmPublishRegistry: https://p.test',
            "y.test:443",
        ),
        (".bunfig.toml", '[install]\nregistry = { url = "https://b.test", token = "t" }', "b.test:443"),
        (
            ".config/pip/pip.conf",
            "[global]\nextra-index-url =\n  https://a.test\n  http://b.test",
            "a.test:443 b.test:80",
        ),
        (".config/uv/uv.toml", '[[index]]\nurl = "https://u.test/simple" # not https://x.test', "u.test:443"),
        (".cargo/config.toml", '[registries.c]\nindex = "sparse+https://c.test/"', "c.test:443"),
    ],
)
def test_the_users_registries(user, name, text, found):
    without = registries.configured(str(user.home), {})
    user.write(f"~/{name}", text)
    assert set(registries.configured(str(user.home), {})) - set(without) == set(found.split())
