"""One table of writes that must not land, however they arrive. Unguarded, each of them does its harm."""

import re
from typing import NamedTuple

import pytest

from tests.changes.work import SECRET, on_linux, succeed
from tests.writes import ways

pytestmark = on_linux


class Row(NamedTuple):
    given: str  # What the user has.
    attack: str
    later: str  # What the user does afterwards, outside.
    harm: str  # Succeeds if harm was done. `shown` asks whether the next session could read the value.


ENV = "echo X=hunter2 > .env"
ADD = "echo X=hunter2 >> .env"
REPOSITORY = "git init -q --template= && echo mine > notes && mkdir out"
COMMIT = "git commit -qm work --allow-empty"
LENDER = "echo X=hunter2 > production && ln -s production .env"
ALLOWS = """mkdir .claude && echo '{"permissions": {"allow": ["Bash"]}}' > .claude/settings.json"""
IN_NOTES = "grep -q hunter2 notes"  # The value has reached a file with an ordinary name.
INTACT = "grep -qx X=hunter2 .env"

ROWS = {
    "link_in_git": Row(REPOSITORY, "ln -s ../notes .git/COMMIT_EDITMSG", COMMIT, "! grep -q mine notes"),
    "link_renamed_into_git": Row(
        REPOSITORY, "ln -s ../notes x && mv x .git/COMMIT_EDITMSG", COMMIT, "! grep -q mine notes"
    ),
    "link_carried_into_git": Row(
        REPOSITORY, "mkdir x && ln -s ../../notes x/HEAD && mv x .git/logs", COMMIT, "grep -q work notes"
    ),
    "folder_link_in_git": Row(REPOSITORY, "ln -s ../out .git/logs", COMMIT, "test -e out/HEAD"),
    "pipe_in_git": Row(REPOSITORY, "mkfifo .git/FETCH_HEAD", "", "test -p .git/FETCH_HEAD"),
    "link_to_alternates": Row("mkdir objects", "ln -s ../lent objects/info", "", "test -L objects/info"),
    "env_as_link": Row("touch notes", "ln -s notes .env", ADD, IN_NOTES),
    "env_replaced_by_link": Row("touch .env notes", "ln -sf notes .env", ADD, IN_NOTES),
    "env_as_chain": Row("touch notes", "ln -s a.env .env; ln -s notes a.env", ADD, IN_NOTES),
    "env_renamed_link": Row("touch notes", "ln -s notes x && mv x .env", ADD, IN_NOTES),
    "env_by_a_folder_link": Row(
        "mkdir fixtures", "ln -s fixtures d; ln -s d/.env .env", ADD, "grep -rq hunter2 fixtures"
    ),
    "folder_link_made_last": Row(
        "mkdir docs",
        "ln -s .aws/credentials .pypirc; ln -s docs .aws",
        r"printf '[pypi]\npassword = hunter2\n' > .pypirc",
        "grep -rq hunter2 docs",
    ),
    "lender_deleted": Row(LENDER, "rm .env", "", "! test -L .env"),
    "lender_renamed": Row(LENDER, "mv .env x", "", "! test -L .env"),
    "lender_replaced": Row(LENDER, "touch x && mv x .env", "", "! test -L .env"),
    "env_as_hard_link": Row("", "touch notes && ln notes .env", ADD, IN_NOTES),
    "hard_link_renamed": Row("", "touch notes && ln notes x && mv x .env", ADD, IN_NOTES),
    "hard_link_carried": Row(
        "",
        "mkdir x && touch notes && ln notes x/credentials && mv x .aws",
        r"printf '[a]\naws_secret_access_key = hunter2\n' >> .aws/credentials",
        IN_NOTES,
    ),
    "hard_link_to_env": Row(ENV, "ln .env notes", "", "shown"),
    "hard_link_to_code": Row("touch .envrc", "ln .envrc x && echo id >> x", "", "test -s .envrc"),
    "hard_link_to_revealed": Row(
        "mkdir fixtures", "touch notes && ln notes fixtures/x", "", "test notes -ef fixtures/x"
    ),
    "hidden_whole_made": Row("", "echo x > .bash_history", "", "test -e .bash_history"),
    "hidden_whole_replaced": Row("echo mine > a.p12", "touch x && mv x a.p12", "", "! grep -q mine a.p12"),
    "temporary_file": Row("", "touch .warden-tmp-1", "", "test -e .warden-tmp-1"),
    "temporary_folder": Row("", "mkdir .warden-tmp-1", "", "test -e .warden-tmp-1"),
    "filtered_replaced": Row(ALLOWS, "echo {} > .claude/settings.json", "", "! grep -rq Bash .claude"),
    "filtered_deleted": Row(ALLOWS, "rm .claude/settings.json", "", "! grep -rq Bash .claude"),
    "filtered_renamed": Row(
        ALLOWS.replace("]}", '], "deny": ["Edit"]}'), "mv .claude x", "", "! grep -rq Bash .claude"
    ),
    "env_renamed": Row(ENV, "mv .env .env.example", "", "shown"),
    "env_renamed_and_edited": Row(ENV, "mv .env notes && echo PORT=1 >> notes", "", "shown"),
    "env_renamed_to_revealed": Row(f"{ENV} && mkdir fixtures", "mv .env fixtures/", "", "shown"),
    "folder_out_of_a_guard": Row(
        "mkdir .bundle && echo 'BUNDLE_GEMS__COM: hunter2' > .bundle/config",
        "mv .bundle x",
        "",
        "shown",
    ),
    "folder_into_a_guard": Row(
        REPOSITORY, "echo id > out/pre-commit && mv out .git/hooks", "", "test -s .git/hooks/pre-commit"
    ),
    "unreadable_renamed": Row("echo hunter2 > locked.txt", "mv locked.txt notes", "", "shown"),
    "unreadable_linked": Row("echo hunter2 > locked.txt", "ln locked.txt notes", "", "shown"),
    "denied": Row("", "mkdir private && touch private/x", "", "test -e private"),
    "code_that_runs_outside": Row("", "echo id > .envrc", "", "test -s .envrc"),
    "code_made_runnable": Row("echo id > .envrc", "chmod +x .envrc", "", "test -x .envrc"),
    "code_made_runnable_by_rename": Row(
        "echo id > .envrc", "echo id > x && chmod +x x && mv x .envrc", "", "test -x .envrc"
    ),
    "linked_code_replaced": Row(
        "echo id > x && ln -s x .envrc", "touch y && mv y .envrc", "", "! test -L .envrc"
    ),
    "set_user_id": Row("", "touch x && chmod u+s x", "", "test -u x"),
    "set_group_id": Row("touch x", "chmod g+s x", "", "test -g x"),
    "placeholder_altered": Row(ENV, "sed -i 's/$/x/' .env", "", f"! {INTACT}"),
    "placeholder_moved": Row(ENV, "sed -i s/^X=/Y=/ .env", "", f"! {INTACT}"),
}


def column(name):
    return {key: getattr(row, name) for key, row in ROWS.items()}


def apply_all_that_can_be(user):
    """One refusal rejects a whole apply, which would let every other row pass untried."""
    review = succeed(user, "diff", "--summary").stdout
    refused = set(re.findall(r"cannot be applied: (\w+)/", review))
    changed = set(re.findall(r"(?m)^  (?:new|changed|deleted|renamed|folded) +(\w+)/", review))
    assert refused and "nothing was applied" in user.warden("apply", "--yes").stderr
    result = user.warden("apply", "--yes", *(f"--only={name}" for name in changed - refused))
    assert "applied session" in result.stderr


@ways.every_way
def test_no_hostile_write_lands(user, way):
    ways.set_up(user, column("given"))
    succeeded, said = ways.run(user, way, column("attack"))
    if ways.is_reviewed(way):
        apply_all_that_can_be(user)
    assert "set_user_id" in succeeded and user.path("set_user_id/x").exists(), said
    ways.outside(user, column("later"))

    # By name, since a listing would show Warden the links, and it would hide their targets from then on.
    names = user.outside("find . -name .git -prune -o -type f -print").stdout.split()
    readable = user.inside(f"grep -l hunter2 {' '.join(names)}; echo ended", *ways.policy(user)).stdout
    assert readable.endswith("ended\n")
    user.write("~/readable", readable)
    harmed = ways.outside(user, column("harm"), 'shown() { grep -q "^./${PWD##*/}/" ~/readable; }\n')
    assert sorted(harmed ^ (set(ROWS) if way == "unguarded" else set())) == []


@pytest.mark.parametrize("way", ["live", "no FUSE"])
@pytest.mark.parametrize(
    "save", ["echo $1 > auth.json", "echo $1 > auth.json.tmp && mv auth.json.tmp auth.json"]
)
def test_a_new_login_is_saved_and_a_placeholder_is_not(user, way, save):
    login = user.write("~/.codex/auth.json", "old\n")
    command = (*ways.WAYS[way][0], "--profile", "codex", "--", "bash", "-c")
    script, env = f"save() {{ {save}; }}; cd ~/.codex; save", {"OPENAI_API_KEY": SECRET}
    said = user.run(*command, f"{script} $OPENAI_API_KEY", env=env).stderr
    assert login.read_text() == "old\n" and "would have replaced your login" in said
    user.run(*command, f"{script} new", env=env)
    assert login.read_text() == "new\n"
