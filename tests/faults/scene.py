"""A project whose protected files are being edited, and what must hold however that ends."""

import contextlib
import os
import re
from pathlib import Path

import pytest

from tests.changes.work import POLICY, SECRET
from tests.terminal import until
from tests.user import SOAK

patient = pytest.mark.timeout(1800 if SOAK else 180)
FILES = {
    ".env": f"round_0_first=\nAPI_TOKEN={SECRET}\nround_0_last=\n",
    "settings.json": f'{{\n"first": "round_0",\n"billing": {{"key": "{SECRET}"}},\n"last": "round_0"\n}}\n',
}


def set_up(user):
    """Gives Warden's flags. The sessions' own folders go where the test can see them."""
    user.env["XDG_RUNTIME_DIR"] = str(user.root / "run")
    (user.root / "run").mkdir()
    user.write("editor.py", Path(__file__).with_name("editor.py").read_text())
    for name, text in FILES.items():
        user.write(name, text)
    return "--policy", str(user.write("~/policy.yaml", POLICY))


def editor(rounds):
    return "python3", "-IS", "editor.py", str(rounds), *FILES


def round_of(name, text):
    """Fails unless the text is one whole version, with its real value."""
    number = re.search(r"round_(\d+)", text)
    assert number and text == FILES[name].replace("round_0", number[0]), text
    return int(number[1])


def processes():
    """By id: the parent's id and the command."""
    found = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            state, parent = Path(f"/proc/{name}/stat").read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                found[int(name)] = int(parent), Path(f"/proc/{name}/cmdline").read_text(errors="replace")
    return found


def family(top):
    """A process and all that descend from it, with their commands."""
    everyone, members = processes(), [top]
    for member in members:
        members += [pid for pid, (parent, _) in everyone.items() if parent == member]
    return {pid: everyone[pid][1] for pid in members if pid in everyone}


def remains(user, started=()):
    run = str(user.root / "run")
    return [
        *(
            command
            for pid, (_, command) in processes().items()
            if pid in started or str(user.root) in command
        ),
        *(line for line in Path("/proc/self/mounts").read_text().splitlines() if run in line),
        *(name for folder in os.listdir(run) for name in os.listdir(f"{run}/{folder}") if len(name) == 16),
        *user.project.rglob(".warden-tmp-*"),
    ]


def assert_nothing_is_left(user, started=()):
    until(lambda: not remains(user, started), lambda: repr(remains(user, started)), 30)


def assert_whole(user):
    return [round_of(name, user.read(name)) for name in FILES]


def resident_kib(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def descriptors(pid, listing="fd"):
    return list(Path(f"/proc/{pid}/{listing}").iterdir())
