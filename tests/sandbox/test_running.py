"""The sandbox as other parts of Warden use it."""

import os
import signal
import socket
import threading

import pytest

from warden.base.errors import WardenError
from warden.base.files import folder_beneath
from warden.sandbox import bubblewrap, process
from warden.sandbox.description import Mount, Sandbox
from warden.sandbox.installation import own_code
from warden.sandbox.process import NotFound
from warden.sandbox.running import start
from warden.sandbox.system import is_system

needs_overlay = pytest.mark.skipif(not bubblewrap.supports_overlay(), reason="bubblewrap is older than 0.11")


def sandbox(script="", *mounts, **options):
    own = [Mount("read", path, path) for path in own_code() if not is_system(path)]
    command = ["sh", "-c", script] if script else []
    return Sandbox(command, "/tmp", {"PATH": "/usr/bin:/bin"}, [*own, *mounts], **options)


def test_ports_and_sockets_belong_to_the_network_inside():
    with start(sandbox(ports=[3128], resident=True)) as running:
        with socket.socket() as outside:
            assert outside.connect_ex(("127.0.0.1", 3128)) != 0
        with running.socket() as client:
            client.connect(("127.0.0.1", 3128))
            listener = socket.socket(fileno=os.dup(running.listeners[3128].fileno()))
            with listener, listener.accept()[0] as server:
                client.sendall(b"hello")
                assert server.recv(5) == b"hello"
    with pytest.raises(OSError):
        running.socket()


def test_more_commands_share_the_sandbox(capfd):
    with start(sandbox(resident=True)) as running:
        assert running.spawn(["sh", "-c", "echo $NAME > shared; exit 3"], env={"NAME": "first"}).wait() == 3
        assert running.spawn(["cat", "/tmp/shared"], cwd="/", stdout=1).wait() == 0
        with pytest.raises(NotFound):
            running.spawn(["no-such-program"])
        with pytest.raises(WardenError, match="cannot enter /nowhere"):
            running.spawn(["true"], cwd="/nowhere")
        sleeper, survivor = running.spawn(["sleep", "600"]), running.spawn(["sleep", "600"])
        assert sleeper.wait(0.01) is None
        sleeper.signal(signal.SIGTERM, group=True)
        assert (sleeper.wait(), sleeper.killed_by) == (143, 15)
    assert survivor.wait() == 137
    assert capfd.readouterr().out == "first\n"


def test_the_resident_process_cannot_be_ended_or_robbed_from_inside():
    with start(sandbox(resident=True)) as running:
        running.spawn(["sh", "-c", "kill -INT 1; kill -TERM 1; kill -STOP 1; kill -KILL 1"]).wait()
        assert running.spawn(["ls", "/proc/self/fd"]).wait(60) == 0
        assert running.spawn(["ls", "/proc/1/fd"]).wait(60) == 2


@pytest.mark.parametrize("group_flag", [process.WHOLE_GROUP, 1 << 20], ids=["new kernel", "old kernel"])
def test_a_signal_reaches_a_whole_group(monkeypatch, group_flag):
    monkeypatch.setattr(process, "WHOLE_GROUP", group_flag)
    output, written = os.pipe()
    with start(sandbox(resident=True)) as running, open(output) as lines:
        shell = running.spawn(["sh", "-c", "sleep 600 & echo ready; wait"], stdout=written)
        os.close(written)
        assert lines.readline() == "ready\n"
        shell.signal(signal.SIGKILL, group=True)
        assert lines.read() == ""  # The sleeper has let go of the pipe too.


def test_a_sandbox_outlives_the_thread_that_started_it():
    started = []
    thread = threading.Thread(target=lambda: started.append(start(sandbox("sleep 0.3; exit 5"))))
    thread.start(), thread.join()
    with started[0] as running:
        assert running.wait() == 5


def test_no_descriptor_is_left_open():
    before = os.listdir("/proc/self/fd")
    with start(sandbox("sleep 600", ports=[3128], resident=True)) as running:
        running.spawn(["true"]).wait()
    del running
    assert os.listdir("/proc/self/fd") == before


@needs_overlay
def test_overlays_keep_writes_from_their_source(tmp_path, capfd):
    lower, layer, upper, work = folders = [tmp_path / name for name in ("lower", "layer", "upper", "work")]
    for folder in folders:
        folder.mkdir()
    (lower / "file").write_text("lower\n"), (layer / "file").write_text("layer\n")
    mounts = [
        Mount("write", str(lower), "/a"),
        Mount("overlay", str(lower), "/a", str(upper), str(work)),
        Mount("throwaway", str(lower), "/b", layers=(str(layer),)),
    ]
    with start(sandbox("cat /a/file /b/file; echo kept > /a/file; echo lost > /b/file", *mounts)) as running:
        assert running.wait() == 0
    assert capfd.readouterr().out == "lower\nlayer\n"
    assert [(folder / "file").read_text() for folder in folders[:3]] == ["lower\n", "layer\n", "kept\n"]


def test_a_failed_start_is_wardens_own_error(tmp_path):
    with pytest.raises(WardenError, match=r"cannot start the sandbox: .*missing"):
        start(sandbox("true", Mount("read", str(tmp_path / "missing"), "/a")))


def test_a_folder_is_refused_as_a_stream(tmp_path):
    with folder_beneath(str(tmp_path), "") as folder, pytest.raises(WardenError, match="is a folder"):
        start(sandbox("ls /proc/self/fd/0/.."), stdin=folder)
