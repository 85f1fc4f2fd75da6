"""Nothing is hidden among installed packages, so a program must not lead the user's next save there."""

import os

import pytest

from tests.changes.work import stage
from tests.launches import WARDEN

LINE = "PASSWORD=Zq7-0c41be77\n"
TRAPS = {
    "moved": "mv moved node_modules/a; ln -s node_modules/a moved",
    "dangling": "rmdir dangling; ln -s env/site-packages/b dangling; mkdir -p env/site-packages/b",
    "chained": "rmdir chained; ln -s hop chained; mkdir node_modules/c; ln -s node_modules/c hop",
    "carried": "rmdir carried; mkdir node_modules/{d,e}; ln -s $PWD/node_modules/d node_modules/e/l;"
    "mv node_modules/e/l carried",
}
USUAL = """mkdir -p node_modules/{.bin,tool} bin side; touch node_modules/tool/cli.js
ln -s ../tool/cli.js node_modules/.bin/tool && ln -s ../node_modules/tool/cli.js bin/tool &&
ln -s ../node_modules side/node_modules && mv node_modules old && mv old node_modules && echo made"""


def test_a_folder_cannot_become_a_link_into_packages(user):
    user.outside(f"mkdir node_modules {' '.join(TRAPS)}")
    result = user.inside("\n".join([USUAL, *TRAPS.values()]))
    assert result.stdout == "made\n", result.stderr
    assert "moved cannot be a link into installed packages" in result.stderr
    user.path("hop").mkdir(exist_ok=True)
    for name in TRAPS:
        user.write(f"{name}/.env", LINE)
    shown = user.inside("cat " + " ".join(f"{name}/.env" for name in TRAPS)).stdout
    assert shown.count("PASSWORD=REDACTED") == len(TRAPS)


def test_nor_at_apply(user):
    user.outside("mkdir node_modules moved")
    stage(user, TRAPS["moved"])
    assert "moved cannot be a link into installed packages" in user.warden("apply", "--yes").stderr
    assert not user.path("moved").is_symlink()


def test_a_folder_that_the_user_stands_in_does_not_follow_into_packages(user):
    user.write("config/app.ini", "debug = true\n")
    standing = os.open(user.path("config"), os.O_RDONLY)
    assert user.run(WARDEN, "--", "mv", "config", "node_modules").returncode == 0
    assert user.read("node_modules/app.ini") == "debug = true\n"
    with pytest.raises(FileNotFoundError):
        os.open(".env", os.O_CREAT, dir_fd=standing)
    os.close(standing)
