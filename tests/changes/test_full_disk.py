"""Deletes, undo and redo on small disks with no free block."""

import contextlib
import random
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tests.changes.work import on_linux, snapshot
from tests.terminal import Terminal
from tests.user import WARDEN

pytestmark = on_linux
MIB = 1 << 20
FILL = "yes > {} 2>/dev/null || true"
KILLED_AT_THE_COMMIT = """import os, sys; from warden.cli import main
sys.addaudithook(lambda e, a: e == "os.rename" and a[1].endswith("journal/done") and os._exit(9)); main()"""
KILLED_IN_A_FILL = """import os; from warden.changes import fills; from warden.cli import main
write = fills._write_changed; fills._write_changed = lambda *a: (write(*a), os._exit(9)); main()"""


class Disks:
    """The project on a tmpfs in a namespace of the test's, and Warden's state on the same or on a second."""

    def __init__(self, user, size, state_size=0):
        self._user, top = user, user.root / "disks"
        self._project, self._state = top / "one/project", top / ("two" if state_size else "one") / "state"
        top.mkdir()
        setup = f"""cd {top}; mkdir one two; mount -t tmpfs -o size={size} none one; mkdir one/project
        mount -t tmpfs -o size={state_size or 1} none two; echo ready; read -r _"""
        self._holder = user.start("unshare", "-rm", "sh", "-ec", setup)
        assert self._holder.stdout.readline() == "ready\n"
        self.project, self.state = (
            Path(f"/proc/{self._holder.pid}/root{path}") for path in (self._project, self._state)
        )
        self.enter = [
            *("nsenter", "--user", "--mount", "--preserve-credentials", f"-t{self._holder.pid}"),
            *(f"--wdns={self._project}", "env", f"XDG_STATE_HOME={self._state}"),
        ]

    def warden(self, *arguments, code=0, command=(WARDEN,)):
        result = self._user.run(*self.enter, *command, *arguments, prove=False)
        assert result.returncode == code and "bug" not in result.stderr, result.stderr
        return result.stderr

    def fill(self, *folders):
        for folder in folders or (self.project, self.state):
            with open(folder.parent / "filler", "ab", buffering=0) as filler, contextlib.suppress(OSError):
                while True:
                    filler.write(bytes(4096))
            assert shutil.disk_usage(folder).free == 0

    def free(self):
        return shutil.disk_usage(self.project).free

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._holder.communicate(timeout=60)


def write(disks, sizes):
    for name, size in sizes.items():
        (disks.project / name).parent.mkdir(exist_ok=True)
        (disks.project / name).write_bytes(b"\0" + random.Random(name).randbytes(size - 1))
    return snapshot(disks.project)


def test_a_delete_frees_room_only_if_the_user_agrees(user):
    with Disks(user, 8 * MIB) as disks, Terminal(user) as terminal:
        write(disks, {"kept": 9000, "old/a": MIB, "old/b": MIB, "edited": 9000})
        script = f"echo 1 >> edited; {FILL.format('junk')}; rm kept; rm junk"
        said = disks.warden("--", "sh", "-ec", script)
        assert "warden trust --allow 'delete without undo on a full disk'" in said
        disks.warden("undo", "--yes")
        before = snapshot(disks.project)
        assert "kept" in before
        script = f"echo 1 >> edited; {FILL.format('junk')}; rm -r old edited && echo 1 > new"
        terminal.run(shlex.join([*disks.enter, WARDEN, "--", "sh", "-ec", script]))
        terminal.wait_for("May sh delete files without undo?")
        terminal.answer("y")
        assert terminal.exit_code() == 0 and "files were deleted without undo" in terminal.screen()
        assert disks.free() > MIB
        said = disks.warden("undo", "--yes")
        assert "old/a: its original is no longer kept" in said
        assert snapshot(disks.project) == {k: v for k, v in before.items() if not k.startswith("old/")}


def test_a_delete_whose_original_does_not_fit_needs_a_yes(user):
    with Disks(user, 8 * MIB, 2 * MIB) as disks:
        write(disks, {"big": 3 * MIB})
        said = disks.warden("--", "rm", "big", code=1)
        assert "refused to delete big: the disk is full" in said and (disks.project / "big").exists()
        disks.warden("trust", "--allow", "delete without undo on a full disk")
        disks.warden("--", "rm", "big")
        assert "big: its original is no longer kept" in disks.warden("undo", "--yes")


@pytest.mark.parametrize("state_size", [0, 16 * MIB], ids=["one disk", "two disks"])
def test_undo_frees_the_file_that_filled_the_disk_and_patches_a_large_one_in_place(user, state_size):
    with Disks(user, 48 * MIB, state_size) as disks:
        before = write(disks, {"large": 20 * MIB, "small": 9000, "gone/a": 300_000})
        script = f"""echo changed | dd of=large bs=1M seek=7 conv=notrunc status=none; echo 1 >> large
        echo 1 > small; rm -r gone; for n in $(seq 50); do echo $n > made$n; done; {FILL.format("huge")}"""
        assert "cannot store" not in disks.warden("--", "sh", "-ec", script)
        after = snapshot(disks.project)
        disks.fill(disks.project)
        disks.warden("undo", "--yes", code=9, command=(sys.executable, "-c", KILLED_AT_THE_COMMIT))
        assert "rolled back" in disks.warden("sessions") and snapshot(disks.project) == after
        del after["huge"]
        disks.fill(disks.project)
        disks.warden("undo", "--yes", code=9, command=(sys.executable, "-c", KILLED_IN_A_FILL))
        said = disks.warden("sessions")
        assert "completed the interrupted undo" in said and "redo cannot bring back huge" in said
        assert snapshot(disks.project) == before and disks.free() > 20 * MIB
        assert "huge: its original is no longer kept" in disks.warden("redo", "--yes")
        assert snapshot(disks.project) == after


@pytest.mark.parametrize("state_size", [0, 16 * MIB], ids=["one disk", "two disks"])
def test_undo_and_redo_on_disks_that_someone_else_has_filled(user, state_size):
    with Disks(user, 40 * MIB, state_size) as disks:
        before = write(disks, {"large": 20 * MIB, "small": 9000, "gone/a": 9000})
        script = """echo changed | dd of=large bs=1M seek=7 conv=notrunc status=none
        echo 1 | dd of=small conv=notrunc status=none; cp gone/a b; rm -r gone; echo ready; read -r _"""
        process = user.start(*disks.enter, WARDEN, "--", "sh", "-ec", script, prove=False)
        assert process.stdout.readline() == "ready\n"
        after = snapshot(disks.project)
        disks.fill()
        assert "cannot store" not in process.communicate("\n", timeout=60)[1]
        for verb, expected in (("undo", before), ("redo", after), ("undo", before)):
            disks.fill()
            assert "left alone" not in disks.warden(verb, "--yes")
            assert snapshot(disks.project) == expected, verb
