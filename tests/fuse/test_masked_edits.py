"""Editing files that hold secrets: the edit lands, the values stay, and none becomes readable."""

import re
from pathlib import Path

import pytest

TOKEN, PASSWORD = "tok-9fQ2xLw7Zr4Vb8Nc1Md6", "hunter2"
ENV = f"# keys\nPORT=3000\nAPI_TOKEN={TOKEN}\nDB_PASSWORD='{PASSWORD}'  # local\n"
VIM = "mv .env .env~ && sed s/3000/4000/ .env~ > .env && rm .env~"


@pytest.fixture
def key(user):
    user.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "deploy")
    return user.read("deploy")


def test_values_are_hidden_and_the_file_can_be_sourced(user):
    user.write(".env", ENV)
    result = user.inside(
        "cat .env; source .env; echo $PORT $API_TOKEN; [ $(wc -c < .env) = $(stat -c %s .env) ]"
    )
    assert result.returncode == 0
    assert re.search(r"^3000 \w*REDACTED\w*$", result.stdout, re.M)
    assert TOKEN not in result.stdout + result.stderr and PASSWORD not in result.stdout
    assert "hid 2 values in .env" in result.stderr
    assert TOKEN in user.outside("cat .env").stdout


def test_a_file_made_or_saved_by_rename_after_the_start_is_masked(user, shell):
    assert "No such file" in shell("cat app/.env")
    user.write("app/draft", ENV).rename(user.path("app/.env"))
    assert shell.until("grep -c REDACTED app/.env", "2") == "2"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo NEW=1 >> .env", ENV + "NEW=1\n"),
        ("sed -i s/3000/4000/ .env", ENV.replace("3000", "4000")),
        ('t=$(cat .env); echo "${t/3000/4000}" > .env', ENV.replace("3000", "4000")),
        ("sed s/3000/4000/ .env > .env.tmp.1 && mv .env.tmp.1 .env", ENV.replace("3000", "4000")),
        ("sed s/3000/4000/ .env > /tmp/e && mv /tmp/e .env", ENV.replace("3000", "4000")),
        ("cp .env e && rm .env && cp e .env", ENV),
        ('cp .env e && : > .env && while read -r l; do echo "$l" >> .env; done < e', ENV),
        ("printf 4 | dd of=.env bs=1 seek=12 conv=notrunc", ENV.replace("3000", "4000")),
        ("sed -i.bak s/3000/4000/ .env", ENV.replace("3000", "4000")),
        (VIM, ENV.replace("3000", "4000")),
    ],
)
def test_an_edit_reaches_the_real_file(user, script, expected):
    user.write(".env", ENV).chmod(0o640)
    result = user.inside(script)
    assert result.returncode == 0, result.stderr
    assert user.read(".env") == expected


def test_the_real_file_is_replaced_at_once_on_the_last_close(user, shell):
    real = user.write(".env", ENV)
    real.chmod(0o640)
    inode = real.stat().st_ino
    shell.until('t=$(cat .env) && exec 7> .env && echo "${t:0:30}" | head -c 30 >&7 && echo open', "open")
    assert real.read_text() == ENV
    shell('echo "${t:30}" >&7; echo NEW=1 >&7; exec 7>&-; cat .env')
    assert real.read_text() == ENV + "NEW=1\n"
    assert (real.stat().st_ino != inode, real.stat().st_mode & 0o777) == (True, 0o640)


@pytest.mark.parametrize(
    "script",
    [
        "sed -i s/API_TOKEN=/PUBLIC=/ .env",
        "sed -i 's/^API_TOKEN=.*/&x/' .env",
        "sed s/API_TOKEN=/PUBLIC=/ .env > e; cp e .env",
        "sed s/API_TOKEN=/PUBLIC=/ .env > e; rm .env; cp e .env",
        "source .env; echo OTHER=$API_TOKEN >> .env",
        "mv .env .env.example",
        "mv .env notes.txt",
        "ln .env notes.txt",
    ],
)
def test_an_edit_that_misplaces_a_value_is_refused(user, script):
    user.write(".env", ENV)
    assert user.inside(script).returncode != 0
    assert user.read(".env") == ENV
    assert PASSWORD not in user.inside("grep -r . . --exclude-dir .git").stdout


def test_a_copy_holds_placeholders(user):
    user.write(".env", ENV)
    assert user.inside("cp .env other && cp .env .env.local").returncode == 0
    assert user.read("other").count("REDACTED") == user.read(".env.local").count("REDACTED") == 2


@pytest.mark.parametrize("script", ["sed -i /API_TOKEN/d .env", "rm .env", "echo API_TOKEN=new > .env"])
def test_the_old_file_is_saved_before_a_secret_goes(user, script):
    user.write(".env", ENV)
    user.write("backup.txt", TOKEN)
    saved = re.search(r"saved as ~(\S+)", user.inside(script).stderr)
    copy = Path(f"{user.home}{saved[1]}")
    assert (copy.read_text(), copy.stat().st_mode & 0o077) == (ENV, 0)
    assert TOKEN not in user.inside(f"cat backup.txt {copy}").stdout


def test_a_link_lends_its_name_to_its_target_for_good(user):
    user.write("conf/prod.txt", ENV)
    user.path(".env").symlink_to("conf/prod.txt")
    for _ in range(2):
        shown = user.inside(
            "cat conf/prod.txt; rm .env; mv .env gone; mv conf c; mv conf/prod.txt p; cat c/* p"
        ).stdout
        assert "PORT=3000" in shown and PASSWORD not in shown
    assert user.inside("touch plain; ln -s plain .env.local").returncode != 0


@pytest.mark.parametrize(
    "script",
    [
        "printf XXXXXXXXXXXXXXXX | dd of=deploy conv=notrunc",
        "sed -i 1d deploy",
        "tail -n +2 deploy > t; cat t > deploy",
        "truncate -s 200 deploy",
        "fallocate -p -l 20 deploy",
        "ln deploy other; printf XXXXXXXXXXXXXXXX | dd of=other conv=notrunc",
        "chmod 200 deploy; printf XXXXXXXXXXXXXXXX | dd of=deploy conv=notrunc; chmod 600 deploy",
        "python3 -c \"import mmap, os; mmap.mmap(os.open('deploy', 2), 0)[:16] = b'X' * 16\"",
    ],
)
def test_no_write_makes_a_private_key_readable(user, key, script):
    lines = key.splitlines()[2:5]  # The others may be the same in every key of its type.
    shown = user.inside(f"{script}; cat deploy").stdout + user.inside("cat deploy*").stdout
    assert not any(line in shown for line in lines)


def test_a_file_with_a_key_in_it_can_be_edited(user, key):
    user.write("notes.txt", f"old\n{key}")
    script = "sed -i s/^old/newer/ notes.txt && echo end >> notes.txt && cp notes.txt t && cat t > notes.txt"
    result = user.inside(f"{script} && mv notes.txt moved.txt && cat moved.txt")
    assert user.read("moved.txt") == f"newer\n{key}end\n"
    assert key.splitlines()[0] in result.stdout and key.splitlines()[2] not in result.stdout


def test_a_key_in_a_file_too_large_to_draft_is_masked_at_any_offset_and_stays_so(user, key):
    offset = (20 << 20) - 200
    with user.path("large").open("wb") as file:
        file.seek(offset)
        file.write(b"\n" + key.encode() + bytes(1 << 20))
    look = f"tail -c +{offset + 100} large | tr -d '\\0'"
    harm = f"printf XXXXXXXXXXXXXXXX | dd of=large bs=1 seek={offset} conv=notrunc"
    shown = user.inside(f"{look}; {harm}; echo appended >> large; {look}").stdout
    assert "END OPENSSH" in shown and "appended" in shown and key.splitlines()[3] not in shown
    assert key.splitlines()[3] in user.outside(look).stdout


def test_a_key_written_outside_into_a_file_held_open_inside_is_protected(user, key, shell):
    shell("exec 7<> held; echo x >&7")
    user.write("held", "\n\n" + key)
    shell("printf XXXXXXXXXXXXXXXX >&7; exec 7>&-")
    assert key.splitlines()[3] not in shell("cat held")
