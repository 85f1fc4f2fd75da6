"""npm's, PyPI's and crates.io's names on loopback, each with one small package that greets."""

import hashlib
import io
import json
import tarfile
import zipfile
from base64 import b64encode


def _tarball(top, files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"{top}/{path}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def _npm(name):
    manifest = {"name": name, "version": "1.0.0", "main": "index.js", "bin": {name: "cli.js"}}
    code = {
        "index.js": f"module.exports = 'hello from {name}'",
        "cli.js": "#!/usr/bin/env node\nconsole.log(require('.'))",
    }
    data = _tarball("package", {"package.json": json.dumps(manifest), **code})
    path = f"/{name}/-/{name}-1.0.0.tgz"
    integrity = f"sha512-{b64encode(hashlib.sha512(data).digest()).decode()}"
    version = {**manifest, "dist": {"tarball": f"https://registry.npmjs.org{path}", "integrity": integrity}}
    listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    listing["time"] = {"1.0.0": "2020-01-01T00:00:00.000Z"}
    return {f"/{name}": json.dumps(listing).encode(), path: data}


def _pypi():
    buffer, name = io.BytesIO(), "greet-1.0-py3-none-any.whl"
    with zipfile.ZipFile(buffer, "w") as wheel:
        wheel.writestr("greet.py", "def main():\n    print('hello from greet')\n")
        for file, text in {
            "METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"greet-1.0.dist-info/{file}", text)
    link = f'<!DOCTYPE html><a href="https://files.pythonhosted.org/{name}">{name}</a>'
    return {"/simple/greet/": link.encode(), f"/{name}": buffer.getvalue()}


def _crates():
    source = {
        "Cargo.toml": '[package]\nname = "greet"\nversion = "1.0.0"\n',
        "src/lib.rs": 'pub const TEXT: &str = "hello from greet";\n',
    }
    data = _tarball("greet-1.0.0", source)
    row = {"name": "greet", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    return {
        "/config.json": b'{"dl": "https://static.crates.io/crates"}',
        "/gr/ee/greet": json.dumps({**row, "cksum": hashlib.sha256(data).hexdigest()}).encode(),
        "/crates/greet/1.0.0/download": data,
    }


def serve(user, internet):
    """The npm packages are `greet` and `wave`. The user's tools reach them outside Warden too."""
    pages = {**_npm("greet"), **_npm("wave"), **_pypi(), **_crates()}

    def answer(handler):
        kind = "text/html" if handler.path.endswith("/") else "application/json"
        found = handler.path in pages or handler.command == "POST"  # npm's audit.
        handler.reply(pages.get(handler.path, b"{}"), 200 if found else 404, [("Content-Type", kind)])

    for host in ("registry.npmjs.org", "pypi.org", "files.pythonhosted.org"):
        internet.site(host, answer)
    for host in ("index.crates.io", "static.crates.io"):
        internet.site(host, answer)
    trust = dict.fromkeys(
        ("NODE_EXTRA_CA_CERTS", "PIP_CERT", "CARGO_HTTP_CAINFO"), str(internet.company.file)
    )
    # Debian 12's cargo has today's index protocol only as a preview.
    sparse = {"RUSTC_BOOTSTRAP": "1", "CARGO_UNSTABLE_SPARSE_REGISTRY": "true"}
    user.env |= internet.env | trust | sparse


def monorepo(user):
    """A committed pnpm workspace. Gives the folder of the app, which needs `greet` and the library `ui`."""
    user.write("package.json", '{"private": true}')
    user.write("pnpm-workspace.yaml", "packages:\n  - apps/*\n  - libs/*\n")
    needs = {"greet": "1.0.0", "ui": "workspace:*"}
    user.write(
        "apps/web/package.json",
        json.dumps({"name": "web", "dependencies": needs, "scripts": {"check": "echo checked"}}),
    )
    user.write("libs/ui/package.json", '{"name": "ui", "version": "1.0.0"}')
    user.write("libs/ui/index.js", "module.exports = 'ui says '")
    user.write(".gitignore", "node_modules\n.env\n.venv\n.claude/worktrees\n")
    user.commit()
    return user.path("apps/web")
