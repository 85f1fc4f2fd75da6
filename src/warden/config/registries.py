"""The package registries that the user configured. A project's rc file adds none: anyone can write one."""

import os
import re
from collections.abc import Mapping

from warden.policy import hosts

PUBLIC = (
    *("registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com", "pypi.org", "files.pythonhosted.org"),
    *("index.crates.io", "static.crates.io", "proxy.golang.org", "sum.golang.org"),
    "nodejs.org",  # node-gyp fetches the headers for a native build here.
)
_VARIABLES = (
    *("NPM_CONFIG_REGISTRY", "YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER", "BUN_CONFIG_REGISTRY", "GOPROXY"),
    *("PNPM_CONFIG_REGISTRY", "COREPACK_NPM_REGISTRY", "NPM_CONFIG_DISTURL", "PIP_INDEX_URL", "UV_INDEX"),
    *("PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"),
)
_FILES = (
    *("~/.npmrc", "~/.yarnrc", "~/.yarnrc.yml", "~/.bunfig.toml", "~/.pip/pip.conf", "~/.cargo/config.toml"),
    *("$/pnpm/rc", "$/pip/pip.conf", "$/uv/uv.toml", "/etc/npmrc", "/etc/pip.conf", "/etc/uv/uv.toml"),
)
_KEYS = (
    "registry",
    "registryserver",
    "index-url",
    "index_url",
    "index",
    "{ url",
    "{url",
    "find-links",
    "disturl",
)
_URL = r"(?i)(https?)://(?:[^\s/@]*@)?(\[[0-9a-f:]+\]|[\w.-]+)(?::(\d{1,5}))?"


def configured(home: str, environ: Mapping[str, str]) -> tuple[str, ...]:
    """The public registries, and the user's own as `host:port`."""
    texts = [value for name, value in environ.items() if name.upper() in _VARIABLES]
    config = environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    for name in _FILES:
        path = {"~": home, "$": config}.get(name[0], "/") + name[1:]
        if os.path.isfile(path):
            texts += _settings(path)
    found = list(PUBLIC)
    for text in texts:
        for scheme, host, port in re.findall(_URL, text):
            pattern = f"{host}:{port or (80 if scheme.lower() == 'http' else 443)}"
            try:
                found.append(hosts.join(*hosts.split(pattern)))
            except ValueError:
                continue
    return tuple(dict.fromkeys(found))


def _settings(path: str) -> list[str]:
    """The lines that set a registry. All these formats put a key before its URL, or on a line above."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            lines = [line.strip() for line in file.read(1 << 20).splitlines()]
    except OSError:
        return []
    found, key = [], ""
    for line in lines:
        if not line or line.startswith(("#", ";", "//")):
            continue
        if not line.lstrip("\"'").lower().startswith("http") or line.lower().startswith(("https-", "http-")):
            key = line.partition("http:")[0].partition("https:")[0].lower().rstrip(" \t=:\"'[{")
            key = key.removesuffix("sparse+").rstrip(" \t=\"'")
        wanted = key.endswith(_KEYS) or key == "url" or key.startswith(("@", '"@'))
        if wanted and "publish" not in key and "proxy" not in key:
            found.append(re.split(r"\s[#;]", line)[0])
    return found
