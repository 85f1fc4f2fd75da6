"""One table of ordinary writes, which must end as they do without Warden, however they arrive."""

import re

import pytest

from tests.changes.work import on_linux, snapshot, succeed
from tests.user import User
from tests.writes import ways

pytestmark = on_linux

ENV = r"printf 'OLD_TOKEN=hunter2\nNEW_TOKEN=hunter3\nPORT=1\n' > .env"
APP = f"mkdir app && (cd app && {ENV} && ln -s .env a.env)"

# By name: what the user has, and what the program does.
ROWS = {
    "files": ("touch a b c", "echo 1 >> a && rm b && mv c d && mkdir -p e/f && echo 2 > e/f/g"),
    "modes": ("touch a b && mkdir d", "chmod +x a && chmod 600 b && chmod 700 d"),
    "kinds": ("touch a && mkdir d && ln -s a l", "rm a l && rmdir d && mkdir a && touch l && ln -s a d"),
    "links": ("touch a", "ln -s a l && ln -s nowhere m && ln -s /usr/bin/env n && echo 1 > b && ln b c"),
    "repository": ("", "git init -q --template= && git config user.name Sam"),
    "harmless_setting": ("", "mkdir .claude && echo {} > x && chmod 600 x && mv x .claude/settings.json"),
    "new_env": ("", "echo TOKEN=mine > .env"),
    "env_edited": (ENV, "sed -i s/PORT=1/PORT=2/ .env && echo DEBUG=1 >> .env"),
    "env_backed_up": (ENV, "mv .env .env.bak"),
    "env_renamed_and_edited": (ENV, "mv .env .env.local && echo DEBUG=1 >> .env.local"),
    "env_renamed_and_made_anew": (ENV, "mv .env .env.local && echo PORT=1 > .env"),
    "env_renamed_and_linked": (ENV, "mv .env .env.local && ln -s .env.local .env"),
    "envs_rotated": (f"{ENV} && echo B=hunter5 > a.env", "mv .env .env.old && mv a.env .env"),
    "env_replaced_by_another": ("echo A=hunter4 > .env && echo B=hunter5 > a.env", "mv a.env .env"),
    "folder_renamed": (APP, "mv app web"),
    "folder_renamed_and_edited": (APP, "mv app web && sed -i s/PORT=1/PORT=2/ web/.env"),
    "link_to_an_env": (f"{ENV} && mkdir app", "ln -s ../.env app/.env"),
    "link_before_its_target": ("", "ln -s .env.local .env && echo PORT=1 > .env.local"),
    "link_to_an_env_deleted": (APP, "rm app/a.env"),
    "entry_deleted": (ENV, "sed -i /OLD_TOKEN/d .env"),
    "entry_replaced": (ENV, "sed -i s/^OLD_TOKEN=.*/OLD_TOKEN=other/ .env"),
    "env_deleted": (ENV, "rm .env"),
}
LOSING = {"entry_deleted", "entry_replaced", "env_deleted", "env_replaced_by_another"}
GIVEN, SCRIPTS = ({name: row[column] for name, row in ROWS.items()} for column in (0, 1))


@pytest.mark.parametrize("way", ways.WAYS)
def test_every_ordinary_write_lands_and_a_lost_value_is_saved(user, way):
    control = User(user.root / "control")
    for each in (user, control):
        ways.set_up(each, GIVEN)
    before = snapshot(user.project)
    assert ways.outside(control, SCRIPTS) == set(ROWS)
    succeeded, said = ways.run(user, way, SCRIPTS)
    assert succeeded == set(ROWS), said
    if ways.is_reviewed(way):
        said = succeed(user, "apply", "--yes").stderr
    assert snapshot(user.project) == snapshot(control.project), said

    saved = dict(
        re.findall(r"a secret in (\S+) was dropped or replaced\s+the old file is saved as (\S+)", said)
    )
    assert saved.keys() == {f"{name}/.env" for name in LOSING}, said
    for name, copy in saved.items():
        assert user.path(copy).read_bytes() == before[name][2]
