"""A program in a live session and a user outside take turns at random. Then come undo, redo and undo again.

    tests/isolated python -m tests.changes.interleaving 0 1000        # Seeds 0 to 999; counts the failures.
    tests/isolated python -m tests.changes.interleaving 17 --shrink   # Shortens seed 17's failing script.

`scripts.py` draws the operations, `operations.py` performs them and `invariant.py` judges the result.
"""

import argparse
import json
import os
import re
import select
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.changes import operations
from tests.changes.invariant import History, Step, differences
from tests.changes.scripts import Script, readable
from tests.changes.states import look
from tests.changes.work import sessions
from tests.user import WARDEN, User

PATIENCE = 60
FOLLOWS_LINKS = ("write", "append", "edit", "truncate", "chmod", "hold")
CHANGES_NO_FILE = ("read", "release", "prompt", "git")


class Broken(Exception):
    """The trial cannot go on. The message is a fault."""


class Trial:
    """One project, one session and what was seen of them."""

    def __init__(self, user):
        self.user, self.script, self.said = user, [], ""
        self._outside = operations.Actor(user.project, user.env)
        self._state, self._steps, self._held = look(user), [], {}
        self._warden, self._since, self._to, self._failed = None, 0, [], {}

    def of_seed(self, seed):
        return self.of_script(Script(seed, lambda: self._state.tree))

    def of_script(self, script):
        """The faults."""
        try:
            for operation in script:
                self.script.append(operation)
                self._perform(*operation)
            self._end("end")
            self._outside.release_all()
            return self._judge()
        except Broken as fault:
            return [str(fault)]
        except subprocess.TimeoutExpired as hung:
            return [f"hang: {hung}"]
        finally:
            self._outside.release_all()
            self._end("kill")

    def report(self, faults):
        notes = {n: f"  # failed: {why}" for n, why in self._failed.items() if why}
        script = [readable(operation) + notes.get(n, "") for n, operation in enumerate(self.script)]
        more = [f"and {len(faults) - 8} more"] if len(faults) > 8 else []
        return "\n".join([*script, self.said.rstrip(), *(f"FAULT {fault}" for fault in faults[:8]), *more])

    def _perform(self, who, verb, *arguments):
        if who != "start" and self._warden is None:
            self._begin()
        if verb == "undo_to_here":
            self._choose_checkpoint()
        elif who == "session":
            self._end(verb)
        else:
            self._step(who, verb, arguments)

    def _step(self, who, verb, arguments):
        named = self._named(who, verb, arguments)
        failure = self._ask(verb, *arguments) if who == "program" else self._outside.perform(verb, *arguments)
        self._failed[len(self.script) - 1] = failure
        if failure and verb == "prompt":
            raise Broken(f"the hook failed: {failure}")
        if verb == "hold":  # Opening a file is not changing it.
            self._held[who, arguments[1]], named = named, []
        before = self._state
        self._state = look(self.user, None if verb == "git" and who != "start" else before.git)
        if who != "start":
            self._steps.append(Step(who, verb, arguments, [] if failure else named, before, self._state))

    def _named(self, who, verb, arguments):
        root = os.path.realpath(self.user.project)

        def resolved(path):
            folder, name = os.path.split(f"{root}/{path}")
            real = os.path.join(os.path.realpath(folder), name)
            return os.path.relpath(os.path.realpath(real) if verb in FOLLOWS_LINKS else real, root)

        if verb == "write_held":
            return self._held.get((who, arguments[0]), [])
        if verb == "git" and arguments[0] == "mv":
            return [resolved(path) for path in arguments[1:]]
        if verb in CHANGES_NO_FILE:
            return []
        return [resolved(path) for path in arguments[: 2 if verb in ("move", "link") else 1]]

    def _begin(self):
        self._state = look(self.user)
        driver = Path(operations.__file__).read_text()
        with (self.user.root / "stderr").open("w") as errors:
            self._warden = self.user.start(WARDEN, "--", "python3", "-ISc", driver, stderr=errors)
        self._answer()

    def _ask(self, *request):
        print(json.dumps(request), file=self._warden.stdin, flush=True)
        return self._answer()

    def _answer(self):
        is_ready = select.select([self._warden.stdout], [], [], PATIENCE)[0]
        if not (answer := is_ready and self._warden.stdout.readline()):
            raise Broken(f"the program does not answer: {(self.user.root / 'stderr').read_text()}")
        return json.loads(answer)

    def _end(self, how):
        if self._warden is None or self._warden.returncode is not None:
            return
        if how == "kill":
            self._warden.kill()
            self._warden.wait(PATIENCE)
        self._warden.communicate(timeout=PATIENCE)
        errors = (self.user.root / "stderr").read_text()
        if how == "end" and (self._warden.returncode or "Traceback" in errors):
            raise Broken(f"the session failed: {errors}")

    def _choose_checkpoint(self):
        """Its number is asked for, since on a slow machine a pause makes a checkpoint too."""
        if not self._steps or self._steps[-1].verb != "prompt":
            return
        for session in sessions(self.user):
            shown = self.user.warden("sessions", session["id"], "--json")
            if shown.returncode:
                raise Broken(f"no checkpoints are listed: {shown.stderr}")
            number = json.loads(shown.stdout)["checkpoints"][-1]["number"]
            self._since, self._to = len(self._steps), ["--to", str(number)]

    def _command(self, *arguments):
        """The state after an undo or a redo, and the names that it left alone."""
        before, result = self._state, self.user.warden(*arguments)
        self._state = look(self.user)
        self.said += f"$ warden {' '.join(arguments)}\n{result.stderr}"
        listed = re.findall(r"left alone:\n((?:\s+.*\n)+)", result.stderr)
        names = [line.strip().partition(": ")[0].rstrip("/") for line in "".join(listed).splitlines()]
        may_fail = names or self._state == before  # With nothing to take back, it refuses.
        if "Traceback" in result.stderr or result.returncode not in ((0, 1) if may_fail else (0,)):
            raise Broken(f"{arguments[0]} failed: exit code {result.returncode}: {result.stderr[-300:]!r}")
        return self._state, names

    def _judge(self):
        last = look(self.user)
        if late := list(differences("changed as the session ended", self._state, last, with_git=True)):
            return late
        history = History(self._steps, self._since, last)
        undone, left_alone = self._command("undo", "--yes", *self._to)
        if faults := [*history.faults(undone, left_alone), *history.git_faults(self.user, undone)]:
            return faults
        for kind, command, wanted in (("redo", ["redo"], last), ("second undo", ["undo", *self._to], undone)):
            now, _ = self._command(*command, "--yes")
            # Where the two histories are interleaved, undo may add commits, whose ids depend on the time.
            faults = list(differences(kind, wanted, now, with_git=not history.user_ran_git))
            if faults := faults + list(history.git_faults(self.user, now)):
                return faults
        return []


def attempt(run):
    """The trial and its faults, where `run` is given a trial in a scratch folder."""
    scratch = tempfile.mkdtemp(dir=Path.home())
    try:
        trial = Trial(User(Path(scratch)))
        return trial, run(trial)
    finally:
        subprocess.run(["chmod", "-Rf", "u+rwX", scratch])
        subprocess.run(["rm", "-rf", "--one-file-system", scratch])


def kind_of(fault):
    return fault.partition(":")[0]


def shrunk(trial, faults):
    """Leaves out ever smaller runs of operations, as long as the first kind of fault remains."""
    kind, size = kind_of(faults[0]), len(trial.script) // 2
    while size:
        for end in range(len(trial.script), 0, -size):
            script = trial.script[: max(0, end - size)] + trial.script[end:]
            shorter, found = attempt(lambda trial, script=script: trial.of_script(script))
            if kind in map(kind_of, found):
                trial, faults = shorter, found
        size //= 2
    return trial, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("stop", type=int, nargs="?", help="the seed after the last")
    parser.add_argument("--shrink", action="store_true", help="shorten each script that fails")
    parser.add_argument("--brief", action="store_true", help="print only the first fault of each seed")
    options = parser.parse_args()
    seeds, kinds = range(options.first, options.stop or options.first + 1), Counter()
    for seed in seeds:
        trial, faults = attempt(lambda trial, seed=seed: trial.of_seed(seed))
        if faults:
            kinds[kind_of(faults[0])] += 1
            if options.shrink:
                trial, faults = shrunk(trial, faults)
            details = f" {faults[0]}" if options.brief else f"\n{trial.report(faults)}\n"
            print(f"seed {seed}:{details}", flush=True)
    for kind, count in kinds.most_common():
        print(f"{count:5} {kind}")
    print(f"{kinds.total()} of {len(seeds)} seeds failed")
    return 1 if kinds else 0


if __name__ == "__main__":
    sys.exit(main())
