"""Many sessions, many operations, and a server that misbehaves."""

import contextlib
import json
import random
import socket
import struct
import threading

from tests.changes.work import state, succeed
from tests.faults import scene
from tests.terminal import until
from tests.user import WARDEN

CHURN = """
import os, sys
number = 0
for line in sys.stdin:
    for number in range(number + 1, number + 1 + int(line) // 10):
        name = f"work/{number}"
        file = os.open(name + ".tmp", os.O_RDWR | os.O_CREAT)
        os.write(file, b"data")
        os.fchmod(file, 0o600)
        os.close(file)
        os.rename(name + ".tmp", name)
        file = os.open(name, os.O_RDONLY)
        os.read(file, 4)
        os.close(file)
        os.path.exists(name + ".absent")
        os.unlink(name)
    print("done", flush=True)
"""


def done(process, line):
    process.stdin.write(f"{line}\n")
    process.stdin.flush()
    assert process.stdout.readline() == "done\n"
    return scene.resident_kib(process.pid)


@scene.patient
def test_sessions_at_once_keep_one_valid_log(user):
    scene.set_up(user)
    count, files = (20, 100) if scene.SOAK else (20, 5)
    script = (
        f"echo ready; read -r _; for n in $(seq {files}); do echo $n > $0-$n; true > ../refused-$0-$n; done"
    )
    running = [user.start(WARDEN, "--", "bash", "-c", script + "; true", f"s{n}") for n in range(count)]
    assert [process.stdout.readline() for process in running] == ["ready\n"] * count
    for process in running:
        process.stdin.close()
    assert [process.wait(120) for process in running] == [0] * count
    succeed(user, "log", "--verify")
    entries = [json.loads(line) for line in (state(user) / "audit/audit.jsonl").read_text().splitlines()]
    assert [entry["seq"] for entry in entries] == list(range(1, len(entries) + 1))
    for event, each in (("session", 2), ("change", files), ("decision", files)):
        logged = [entry["session"] for entry in entries if entry["event"] == event]
        assert (len(set(logged)), len(logged)) == (count, count * each)
    scene.assert_nothing_is_left(user)
    print(f"\n{count} sessions, {len(entries):,} entries")


@scene.patient
def test_memory_and_the_undo_log_are_flat_over_many_operations(user):
    total, slack = (1_000_000, 4096) if scene.SOAK else (50_000, 2048)
    user.write("work/kept", "")
    user.write("churn.py", CHURN)
    user.commit()
    process = user.start(WARDEN, "--", "sh", "-c", "git status > /dev/null; exec python3 -IS churn.py")
    early, late = done(process, total // 10), done(process, total - total // 10)
    (log,) = state(user).glob("projects/*/sessions/*/timeline.log")
    size = log.stat().st_size
    print(f"\n{total // 10:,} operations: {early:,} KiB; {total:,}: {late:,} KiB; undo log {size:,} bytes")
    process.communicate(timeout=60)
    assert late - early < slack and size < 2 << 20


@scene.patient
def test_what_the_kernel_forgets_is_given_back(user):
    """Trees of new names are listed and then moved away outside, which makes the kernel forget them."""
    count, sizes = 20_000 if scene.SOAK else 4_000, []
    for number in range(count):
        user.write(f"~/away/{number // 100}/{number}", "")
    script = "while read -r tree; do find $tree > /dev/null; echo done; done"
    process = user.start(WARDEN, "--", "sh", "-c", script)
    idle = done(process, ".git/HEAD")
    for turn in range(10 if scene.SOAK else 7):
        user.path("~/away").rename(user.path(f"tree{turn}"))
        sizes.append(done(process, f"tree{turn}"))
        held = len(scene.descriptors(process.pid))
        user.path(f"tree{turn}").rename(user.path("~/away"))
        until(lambda: len(scene.descriptors(process.pid)) <= held - count // 200)  # noqa: B023
    process.communicate(timeout=60)
    print(
        f"\nidle {idle:,} KiB; tree of {count:,}: {sizes[0]:,} KiB; {len(sizes)} in turn: {sizes[-1]:,} KiB"
    )
    # The next tree may be listed before the last is forgotten. If none were, each turn would add one.
    assert sizes[-1] - sizes[0] < 2.5 * (sizes[0] - idle)


def misbehave(listener, rng):
    def serve(connection, how):
        with connection, contextlib.suppress(OSError):
            connection.recv(4096)
            answer = b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nwhole"
            connection.sendall(answer if how == "answer" else answer[: rng.randrange(len(answer))])
            if how == "reset":
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            while how == "stall" and connection.recv(4096):
                pass

    with contextlib.suppress(OSError):
        while True:
            connection = listener.accept()[0]
            how = connection.recv(4096, socket.MSG_PEEK).split()[1][1:].decode()
            threading.Thread(target=serve, args=(connection, how), daemon=True).start()


@scene.patient
def test_a_server_that_stalls_or_drops_holds_up_no_save_and_no_exit(user):
    flags, turns = scene.set_up(user), 50 if scene.SOAK else 3
    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        threading.Thread(target=misbehave, args=(listener, random.Random(1)), daemon=True).start()
        place = f"localhost:{listener.getsockname()[1]}"
        script = f"""for n in $(seq {turns}); do for way in '*' ''; do
            curl -sf --noproxy "$way" http://{place}/stall > /dev/null 2>&1 &
            for how in drop reset; do
                test "$(curl -sf --noproxy "$way" http://{place}/$how)" != whole || echo "$how looked whole"
            done
        done; done; {" ".join(scene.editor(2))}; curl -s --noproxy '' http://{place}/answer"""
        result = user.inside(script, *flags, "--allow-host", place)
    assert (result.returncode, result.stdout) == (0, "saved\nsaved\nwhole") and "bug" not in result.stderr
    assert scene.assert_whole(user) == [2, 2]
    scene.assert_nothing_is_left(user)
