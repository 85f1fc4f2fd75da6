"""A review tells what a package manager installed from code that was edited by hand."""

import base64
import hashlib
import io
import json
import re
import shutil
import tarfile
import zipfile

from tests.changes.work import on_linux, stage, succeed
from tests.user import TOOLS

pytestmark = on_linux
PIP = "py/.venv/bin/python pip.whl/pip -q install --no-index"
NODE = {"npm": "npm --offline --no-audit -s", "pnpm": "pnpm --offline -s"}


def publish(user, version):
    files = {
        "package.json": json.dumps({"name": "tool", "version": version, "bin": {"tool": "index.js"}}),
        **dict.fromkeys(["index.js", "test/node_modules/fixture/index.js"], f"// {version}\n"),
        "same.js": "// same\n",
    }
    with tarfile.open(user.path(f"tool-{version}.tgz"), "w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))

    info = f"tool-{version}.dist-info"
    files = {
        "tool/__init__.py": f"version = '{version}'\n",
        "tool/same.py": "def main(): pass\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: tool\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "[console_scripts]\ntool = tool.same:main\n",
    }
    with zipfile.ZipFile(user.path(f"tool-{version}-py3-none-any.whl"), "w") as wheel:
        record = f"{info}/RECORD,,\n"
        for name, text in files.items():
            wheel.writestr(name, text)
            digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
            record += f"{name},sha256={digest},{len(text)}\n"
        wheel.writestr("tool/patched.py", f"# {version}")  # As in Debian's wheel of pip.
        wheel.writestr(f"{info}/RECORD", f"{record}tool/patched.py,sha256=stale,1\n")


def install(version):
    node = [f"(cd {name}; {command} add ../tool-{version}.tgz)" for name, command in NODE.items()]
    return "; ".join([*node, f"{PIP} --force-reinstall tool-{version}-py3-none-any.whl"])


def reviewed(user, script):
    """The summary, and the files that it calls edited."""
    stage(user, script)
    summary = succeed(user, "diff", "--summary").stdout
    return summary, set(re.findall("code edited in ignored output: (.*)", summary))


def test_installs_raise_no_alarm_and_edits_by_hand_do(user):
    shutil.copy(next(TOOLS.glob("wheels/pip-*.whl")), user.path("pip.whl"))
    user.write(".gitignore", "node_modules\n.venv\n")
    for name in NODE:
        user.write(f"{name}/package.json", '{"name": "app"}')
    for version in ("1.0.0", "2.0.0"):
        publish(user, version)
    folders = ("npm/node_modules", "pnpm/node_modules", "py/.venv")

    for before, version in [("python3 -m venv --without-pip py/.venv", "1.0.0"), ("true", "2.0.0")]:
        summary, _ = reviewed(user, f"{before}; {install(version)}")
        assert "code" not in summary
        assert all(f"installed in {folder}/: tool {version}\n" in summary for folder in folders), summary
        succeed(user, "apply", "--yes")
    assert "code" not in succeed(user, "diff", "--summary").stdout  # Nor once it has landed.

    (site,) = (path.relative_to(user.project) for path in user.path("py/.venv").glob("lib/*/site-packages"))
    pnpm = "pnpm/node_modules/.pnpm/tool@file+..+tool-{}.tgz/node_modules/tool/same.js"
    files = {"npm/node_modules/tool/same.js", pnpm.format("2.0.0"), f"{site}/tool/same.py"}
    manifest = "npm/node_modules/tool/package.json"
    edit = f"for f in {' '.join(files)}; do echo '# evil' >> $f; done; sed -i s/index/same/ {manifest}"
    summary, edited = reviewed(user, f"{edit}; touch npm/node_modules/{{.package-lock.json,new.js}}")
    assert edited == {*files, manifest} and "1 file of code written in npm/node_modules/" in summary

    for name in files:
        user.path(name).unlink()  # pnpm may have linked it to its store.
        user.write(name, "# patched\n")
    summary, _ = reviewed(user, f"rm -rf {{npm,pnpm}}/node_modules; {install('2.0.0')}")
    assert "code" not in summary and all(f"installed in {folder}/" in summary for folder in folders), summary

    files = {"npm/node_modules/tool/index.js", pnpm.format("1.0.0"), f"{site}/tool/__init__.py"}
    summary, edited = reviewed(user, f"{install('1.0.0')}; echo '# evil' | tee -a {' '.join(files)}")
    assert edited == files, summary
