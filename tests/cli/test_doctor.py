"""`warden doctor` and a failed start, on machines made faulty in a mount namespace of the test's own."""

import subprocess

import pytest

from tests.launches import WARDEN
from warden.sandbox import diagnosis

NO_NAMESPACES = "echo 0 > /proc/sys/user/max_user_namespaces"
CONTAINER = "export KUBERNETES_SERVICE_HOST=cluster"
NO_FUSE_DEVICE = """mkdir -p ~/dev; mount -t tmpfs none ~/dev
for name in null zero full random urandom tty; do touch ~/dev/$name; mount --bind /dev/$name ~/dev/$name; done
mount --rbind ~/dev /dev"""


def on_machine(user, fault, command):
    return user.run("unshare", "-Urm", "bash", "-ec", f"{fault}; {command}")


def after(code):
    """Defines a `warden` that first runs this Python, for what no namespace can change."""
    return f'warden() {{ python -c "{code}; import warden.__main__" "$@"; }}'


def kernel(release):
    return after(
        f"import os; u = os.uname(); os.uname = lambda: os.uname_result((*u[:2], '{release}', *u[3:]))"
    )


NO_CONTAINER = after("from warden.sandbox import diagnosis; diagnosis.in_container = lambda: False")


def test_a_sound_machine_passes(user):
    result = user.warden("doctor")
    assert result.returncode == 0, result.stdout
    for subject in ("system", "bubblewrap", "user namespaces", "AppArmor", "/dev/fuse", "inotify"):
        assert f"  {subject}: " in result.stdout
    assert "fail" not in result.stdout and "\x1b" not in result.stdout


@pytest.mark.parametrize(
    ("fault", "cause", "fix"),
    [
        ("mount --bind /dev/null /usr/bin/bwrap", "bwrap is not installed", "install bubblewrap"),
        (NO_NAMESPACES, "user namespaces are off", "max_user_namespaces=15000"),
        # Container engines cover parts of /proc, and then the kernel allows no new one.
        (f"{CONTAINER}; mount -t tmpfs none /proc/bus", "container forbids", "systempaths=unconfined"),
        (f"{NO_NAMESPACES}; {kernel('4.4.0-19041-Microsoft')}", "WSL 1", "wsl --set-version"),
        ("export XDG_STATE_HOME=/usr/nowhere", "/usr/nowhere: Permission denied", "set XDG_STATE_HOME"),
    ],
    ids=["no bubblewrap", "no namespaces", "container", "WSL 1", "no state folder"],
)
def test_doctor_and_a_failed_start_give_the_same_cause_and_fix(user, fault, cause, fix):
    doctor = on_machine(user, fault, "warden doctor")
    assert doctor.returncode == 1 and cause in doctor.stdout and fix in doctor.stdout
    start = on_machine(user, fault, "warden -- touch ran")
    assert start.returncode == 125 and cause in start.stderr and fix in start.stderr
    assert not user.path("ran").exists()


@pytest.mark.parametrize(
    ("fault", "cause", "fix"),
    [
        ("mount --bind /dev/null /usr/bin/fusermount3", "fusermount3 is not installed", "install fuse3"),
        (f"{NO_CONTAINER}; {NO_FUSE_DEVICE}", "/dev/fuse is missing", "sudo modprobe fuse"),
        (f"{CONTAINER}; {NO_FUSE_DEVICE}", "/dev/fuse is missing", "--device /dev/fuse"),
    ],
    ids=["no fusermount3", "no device", "container"],
)
def test_without_fuse_both_give_the_fix_and_the_run_is_staged(user, fault, cause, fix):
    doctor = on_machine(user, fault, "warden doctor")
    assert doctor.returncode == 1 and all(text in doctor.stdout for text in (cause, fix, "staged"))
    start = on_machine(user, fault, "warden -- sh -c 'touch made && echo ran'")
    assert all(text in start.stderr for text in (cause, fix, "staged"))
    assert start.stdout.startswith("ran\n") and not user.path("made").exists()


@pytest.mark.parametrize(("kind", "plenty"), [("watches", 524288), ("instances", 1024)])
def test_a_low_inotify_limit_is_noted_with_its_fix(user, kind, plenty):
    doctor = on_machine(user, f"echo 20 > /proc/sys/user/max_inotify_{kind}", "warden doctor")
    assert doctor.returncode == 0 and f"note  inotify: user.max_inotify_{kind} is only 20" in doctor.stdout
    assert f"max_inotify_{kind}={plenty} | sudo tee" in doctor.stdout


def test_wsl_2_passes_with_a_note_on_a_windows_drive(user):
    wsl = kernel("6.6.87.2-microsoft-standard-WSL2")
    assert "ok    system: WSL 2" in on_machine(user, wsl, "cd /tmp; warden doctor").stdout
    drive = on_machine(user, wsl, "mkdir -p /mnt/c/work; cd /mnt/c/work; warden doctor")
    assert drive.returncode == 0 and "keep the project in your Linux home" in drive.stdout


@pytest.mark.parametrize(
    "complaint",
    [
        "bwrap: setting up uid map: Permission denied",
        "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted",
    ],
)
def test_ubuntus_rule_gets_its_one_time_step(monkeypatch, complaint):
    monkeypatch.setattr(diagnosis, "setting", {"kernel.apparmor_restrict_unprivileged_userns": 1}.get)
    monkeypatch.setattr(diagnosis, "in_container", lambda: False)
    error = diagnosis.explain(complaint)
    assert "AppArmor" in error.message and complaint in error.message
    command = error.hint.partition("once: ")[2]
    written = subprocess.run(["sh", "-c", command.partition("|")[0]], capture_output=True, text=True).stdout
    assert written == "abi <abi/4.0>, profile warden-bwrap /usr/bin/bwrap flags=(unconfined) { userns, }\n"


def test_a_mount_without_set_uid_privilege_is_not_blamed_on_the_container(user):
    result = user.run("setpriv", "--no-new-privs", WARDEN, "--", "true")
    assert result.returncode == 125
    assert "fusermount3 loses its set-uid privilege under no_new_privs" in result.stderr


def test_a_container_gets_its_flags(monkeypatch):
    monkeypatch.setattr(diagnosis, "in_container", lambda: True)
    assert "systempaths=unconfined" in diagnosis.explain("bwrap: Can't mount proc on /newroot/proc").hint
    assert (
        "--device /dev/fuse" in diagnosis.explain("fusermount3: mount failed: Operation not permitted").hint
    )
