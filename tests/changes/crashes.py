"""Runs `warden VERB --yes` from the same start each time, stopping it at each change to the disk in turn.

Prints one JSON line for each run. It forks, so that Warden is imported and its patterns compiled only once.
"""

import errno
import importlib
import json
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile

from tests.changes.work import snapshot
from warden.cli import main

CHANGES = {"os.rename", "os.link", "os.symlink", "os.mkdir", "os.rmdir", "os.remove", "os.chmod"}


def run(arguments, how="", step=0):
    """The exit code and the messages. At its `step`th change it is killed, or finds the disk full."""
    with tempfile.TemporaryFile("w+") as messages, tempfile.TemporaryFile(buffering=0) as loaded:
        if not (child := os.fork()):
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            os.dup2(messages.fileno(), 2)
            os.fsync = lambda _: None  # A kill cannot tell, and hundreds of runs can.
            sys.argv, code = ["warden", *arguments], 99
            sys.addaudithook(stopper(how, step))
            try:
                main()
            except SystemExit as stop:
                code = stop.code or 0
                loaded.write(pickle.dumps(([*sys.modules], [*re._cache])))
            finally:
                os._exit(code)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        messages.seek(0)
        loaded.seek(0)
        if data := loaded.read():
            preload(*pickle.loads(data))
        return code, messages.read()


def preload(modules, patterns):
    """Spares the later runs what one run had to import and compile. They share nothing else."""
    for name in modules:
        if name.startswith("warden."):
            importlib.import_module(name)
    for _, pattern, flags in patterns:
        re.compile(pattern, flags)


def stopper(how, step):
    def hook(event, arguments):
        nonlocal step
        if event in CHANGES or (event == "open" and arguments[2] & os.O_CREAT):
            step -= 1
            if step == 0 and how == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if step == 0:
                os.write(2, b"(the disk is full)\n")
                raise OSError(errno.ENOSPC, "No space left on device")

    return hook


def every_step(verb, how, stride, folders):
    project = os.getcwd()
    copy = 'for f; do cp -a "$f" "$f.start"; done'
    reset = 'for f; do chmod -R u+rwX "$f"; rm -rf "$f"; cp -a "$f.start" "$f"; done'
    subprocess.run(["sh", "-c", copy, "sh", *folders], check=True)
    for step in range(1, 1000, stride):
        os.chdir(project)
        code, said = run([verb, "--yes"], how, step)
        said += run(["sessions"], "kill", step // stride % 9 + 1)[1]  # Recovery may be cut short too.
        said += run(["sessions"])[1]
        outcome = {"said": said, "tree": repr(sorted(snapshot(project).items()))}
        run([verb, "--yes"])
        print(json.dumps(outcome | {"retried": repr(sorted(snapshot(project).items()))}), flush=True)
        if code == 0 and "(the disk is full)" not in said:
            return
        os.chdir("/")
        subprocess.run(["sh", "-c", reset, "sh", *folders], check=True)


if __name__ == "__main__":
    every_step(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4:])
