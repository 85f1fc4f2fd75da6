"""`warden doctor` and a failed start, on machines made faulty in a mount namespace of the test's own."""

import shutil
import subprocess

import pytest

from warden.sandbox import diagnosis


def on_machine(user, fault, command):
    return user.run("unshare", "-Urm", "bash", "-ec", f"{fault}; {command}")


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
        (
            "echo 0 > /proc/sys/user/max_user_namespaces",
            "user namespaces are off",
            "max_user_namespaces=15000",
        ),
    ],
)
def test_doctor_and_a_failed_start_give_the_same_cause_and_fix(user, fault, cause, fix):
    doctor = on_machine(user, fault, "warden doctor")
    assert doctor.returncode == 1 and cause in doctor.stdout and fix in doctor.stdout
    start = on_machine(user, fault, "warden -- touch ran")
    assert start.returncode == 125 and cause in start.stderr and fix in start.stderr
    assert not user.path("ran").exists()


def test_without_fuse_the_fix_is_given(user):
    doctor = on_machine(user, "mount --bind /dev/null /usr/bin/fusermount3", "warden doctor")
    assert doctor.returncode == 1 and "fusermount3 is not installed" in doctor.stdout
    assert "install fuse3" in doctor.stdout and "staged" in doctor.stdout
    start = on_machine(user, "mount --bind /dev/null /usr/bin/fusermount3", "warden -- true")
    assert "staged" in start.stderr and "install fuse3" in start.stderr


def test_an_old_bubblewrap_is_noted_and_runs_live_sessions(user):
    real = shutil.copy("/usr/bin/bwrap", user.root / "bwrap")
    old = user.write("~/old", f'#!/bin/sh\nexec {real} "$@"\n')  # It holds no trace of the overlay options.
    old.chmod(0o755)
    result = on_machine(user, f"mount --bind {old} /usr/bin/bwrap", "warden doctor; warden -- echo live")
    assert "note  overlays: they need bubblewrap 0.11" in result.stdout
    assert result.stdout.endswith("live\n")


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


def test_a_container_gets_its_flags(monkeypatch):
    monkeypatch.setattr(diagnosis, "in_container", lambda: True)
    assert "systempaths=unconfined" in diagnosis.explain("bwrap: Can't mount proc on /newroot/proc").hint
    assert (
        "--device /dev/fuse" in diagnosis.explain("fusermount3: mount failed: Operation not permitted").hint
    )
