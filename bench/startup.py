"""What a session costs beside its program: `true`, a turn of Claude Code, and a wait."""

import glob
import time
from functools import partial

from bench import measure, trees
from tests.agents import Model
from tests.user import User

POLICY = """\
filesystem: {deny: ["private/**"]}
network: {allow: [api.example.com, "*.example.org"]}
"""
IDLE_SECONDS = 5


def true(user: User, tree: str) -> None:
    policy = str(user.write("~/policy.yaml", POLICY))
    commands = {
        "warden": [trees.WARDEN, "--"],
        "warden, with a policy": [trees.WARDEN, "--policy", policy, "--"],
        "srt": trees.srt(user),
        "codex sandbox": ["codex", "sandbox", "--"],
    }
    jobs = {name: partial(trees.timed, user, [*guard, "true"]) for name, guard in commands.items()}
    measure.compare(f"{tree}: true, start to exit (target: 3 times faster than srt)", jobs, 15)


def turn(user: User, tree: str) -> None:
    """Two requests to the scripted model, with a shell command between them. It also runs `git status`."""
    with Model(user, "cat .env") as model:
        command, env = model.turn("claude")

        def job(*guard: str) -> float:
            (user.root / "model.jsonl").write_text("")
            elapsed = trees.timed(user, [*guard, *command], env=env)
            assert ("API_TOKEN=REDACTED" if guard else "API_TOKEN=tok-") in model.tool_output()
            return elapsed

        jobs = {"warden": partial(job, trees.WARDEN), "unguarded": job}
        samples = measure.interleave(jobs, 9)
        measure.report(f"{tree}: a Claude Code turn (target: within 1.6 times)", samples, ours="unguarded")


def _cpu(process: int) -> int:
    """Nanoseconds used by the process and all below it."""
    total = 0
    for thread in glob.glob(f"/proc/{process}/task/*"):
        with open(f"{thread}/schedstat") as times, open(f"{thread}/children") as children:
            total += int(times.read().split()[0]) + sum(_cpu(int(child)) for child in children.read().split())
    return total


def idle(user: User) -> None:
    samples = {}
    for name, guard in (("warden", [trees.WARDEN, "--"]), ("srt", trees.srt(user))):
        with user.start(*guard, "bash", "-c", "git status >/dev/null; echo ready; read") as process:
            assert process.stdout.readline() == "ready\n", process.stderr.read()
            time.sleep(1)
            before = _cpu(process.pid)
            time.sleep(IDLE_SECONDS)
            samples[name] = [(_cpu(process.pid) - before) / 1e6 / IDLE_SECONDS]
            process.communicate("\n", timeout=60)
    measure.report("An idle session: CPU time in each second", samples)


def main() -> None:
    for tree in ("django", "rxjs", "gcc"):
        user = trees.user_with(tree)
        true(user, tree)
        if tree != "gcc":
            turn(user, tree)
        if tree == "django":
            idle(user)


if __name__ == "__main__":
    main()
