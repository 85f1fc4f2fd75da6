"""What a program or a user can do to a project, one small operation at a time.

The user's side calls `perform`. The program's side is this same text, run inside the sandbox, where it
reads one operation a line. So it imports nothing but the standard library.
"""

import json
import os
import shutil
import stat
import subprocess
import sys

WIDTH = 16  # Of every line, so that a write in place replaces whole lines.
DATES = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2020-01-01T00:00:00Z")


def lines(marker, count=1):
    return b"".join(f"{marker}-{n};".ljust(WIDTH - 1).encode() + b"\n" for n in range(count))


class Actor:
    """Each public method is a verb. Paths are relative to the project."""

    def __init__(self, root, env):
        self._root, self._env, self._open = root, {**env, **DATES}, {}

    def perform(self, verb, *arguments):
        """Why the operation failed, or None. Random operations often do."""
        try:
            getattr(self, verb)(*arguments)
        except OSError as error:
            return error.strerror or str(error)
        return None

    def _at(self, path):
        return os.path.join(self._root, path)

    def _run(self, *command, given=b""):
        done = subprocess.run(command, cwd=self._root, env=self._env, input=given, capture_output=True)
        if done.returncode:
            raise OSError(os.fsdecode(done.stderr).partition("\n")[0] or f"exit code {done.returncode}")

    def write(self, path, marker, count):
        with open(self._at(path), "wb") as file:
            file.write(lines(marker, count))

    def append(self, path, marker):
        with open(self._at(path), "ab") as file:
            file.write(lines(marker))

    def edit(self, path, line, marker):
        with open(self._at(path), "r+b") as file:
            file.seek(line * WIDTH)
            file.write(lines(marker))

    def edit_by_rename(self, path, line, marker):
        path = self._at(path)
        with open(path, "rb") as old, open(f"{path}.tmp", "wb") as new:
            new.write(old.read())
            new.seek(line * WIDTH)
            new.write(lines(marker))
            os.fchmod(new.fileno(), stat.S_IMODE(os.fstat(old.fileno()).st_mode))
        os.rename(f"{path}.tmp", path)

    def truncate(self, path, count):
        os.truncate(self._at(path), count * WIDTH)

    def delete(self, path):
        os.unlink(self._at(path))

    def delete_folder(self, path):
        shutil.rmtree(self._at(path))

    def mkdir(self, path):
        os.mkdir(self._at(path))

    def chmod(self, path, mode):
        is_folder = os.path.isdir(self._at(path))
        os.chmod(self._at(path), int(mode, 8) | (stat.S_IXUSR if is_folder else 0))

    def move(self, path, new):
        os.rename(self._at(path), self._at(new))

    def link(self, path, new):
        os.link(self._at(path), self._at(new), follow_symlinks=False)

    def symlink(self, path, target):
        os.symlink(target, self._at(path))

    def xattr(self, path, marker):
        os.setxattr(self._at(path), "user.note", marker.encode())

    def read(self, path):
        """Opens for writing and only reads, as a database does."""
        with open(self._at(path), "r+b") as file:
            file.read(WIDTH)

    def hold(self, path, slot):
        self.release(slot)
        self._open[slot] = os.open(self._at(path), os.O_RDWR)

    def write_held(self, slot, line, marker):
        os.pwrite(self._open.get(slot, -1), lines(marker), line * WIDTH)

    def release(self, slot):
        if slot in self._open:
            os.close(self._open.pop(slot))

    def release_all(self):
        for slot in list(self._open):
            self.release(slot)

    def git(self, *arguments):
        self._run("git", *arguments)

    def prompt(self):
        self._run("warden", "hook", "prompt", given=b"{}")


if __name__ == "__main__":
    program = Actor(".", os.environ)
    print("null", flush=True)
    for request in sys.stdin:
        print(json.dumps(program.perform(*json.loads(request))), flush=True)
