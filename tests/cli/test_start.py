"""A start loads nothing heavy. Times are compared in bench/, never here."""

import sys
from importlib.util import find_spec

import pytest

HEAVY = {
    *(
        "asyncio",
        "click",
        "cryptography",
        "ctypes",
        "dataclasses",
        "h11",
        "logging",
        "pathlib",
        "re2",
        "rich",
        "shutil",
    ),
    *("socket", "ssl", "subprocess", "tempfile", "tree_sitter", "yaml"),
}
# What only an open file, a change, a private key, an address or an option calls for.
ON_DEMAND = {
    "getopt",
    "ipaddress",
    "warden.changes.store",
    "warden.changes.recording.undo_recorder",
    "warden.fuse.operations",
    "warden.policy.gitfiles",
    "warden.redact.throwaway",
    "warden.writes.check",
}
if find_spec("_sha3"):  # Without Python's own hash functions, a start needs OpenSSL's.
    HEAVY.add("hashlib")
POLICY = "filesystem: {deny: [plan.txt]}\n"


def imported(user, *arguments):
    result = user.run(sys.executable, "-X", "importtime", "-m", "warden", *arguments)
    assert result.returncode == 0, result.stderr
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


@pytest.mark.parametrize("policy", [None, "~/.config/warden/warden.yaml", "warden.yaml"])
def test_a_second_start_imports_no_heavy_module(user, policy):
    user.write(".env", "PORT=3000\nAPI_TOKEN=tok-9fQ2xLw7Zr4Vb8Nc1Md6\n")
    if policy:
        user.write(policy, POLICY)
    first = imported(user, "--", "true")
    assert "cryptography" in first
    assert ("yaml" in first) == bool(policy)
    assert imported(user, "--", "true") & (HEAVY | ON_DEMAND) == set()


def test_what_a_start_leaves_out_is_loaded_on_demand(user):
    script = "echo new > notes.txt"
    assert {"getopt", "warden.changes.recording.undo_recorder", "warden.fuse.operations"} <= imported(
        user, "--debug", "--", "sh", "-c", script
    )


def test_the_first_read_waits_for_the_search_that_a_start_puts_off(user):
    value = "tok-9fQ2xLw7Zr4Vb8Nc1Md6"
    user.write("api/.env", f"API_TOKEN={value}\n")
    user.write("~/.gitconfig", f"[alias]\n  hello = !echo {value}\n")
    result = user.inside("stat -c %s ~/.gitconfig; cat ~/.gitconfig")
    size, shown = result.stdout.split("\n", 1)
    assert "hello" in shown
    assert value not in shown
    assert int(size) == len(shown)


def test_a_file_that_is_bound_by_itself_has_the_size_of_its_masked_text(user):
    file = user.root / "apart.env"
    file.write_text("DB_PASSWORD=Zr4Vb8Nc\n")
    size, shown = user.inside(f"stat -c %s {file}; cat {file}", "--read", str(file)).stdout.split("\n", 1)
    assert shown.startswith("DB_PASSWORD=REDACTED")
    assert int(size) == len(shown) != file.stat().st_size


def test_the_interpreter_is_not_taken_apart_at_the_end(user):
    assert "# cleanup" in user.run(sys.executable, "-v", "-c", "").stderr
    result = user.run(sys.executable, "-v", "-m", "warden", "--", "sh", "-c", "exit 7")
    assert result.returncode == 7
    assert "# cleanup" not in result.stderr


def test_a_policy_that_was_parsed_before_holds_until_it_is_edited(user):
    user.write("plan.txt", "the merger")
    user.write("~/.config/warden/warden.yaml", POLICY)
    for _ in ("parsed", "remembered"):
        assert user.inside("cat plan.txt").stdout == ""
    (entry,) = user.path("~/.local/state/warden/parsed").iterdir()
    entry.write_bytes(entry.read_bytes()[:-5])
    assert user.inside("cat plan.txt; echo ran").stdout == "ran\n"
    user.write("~/.config/warden/warden.yaml", POLICY.replace("plan", "plot"))
    assert user.inside("cat plan.txt").stdout == "the merger"
