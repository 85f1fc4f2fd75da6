"""Django's source behaves the same inside as outside."""

import re
import shutil
import sys
from pathlib import Path

from tests.user import SOAK, TOOLS

SUITES = "basic files file_storage template_loader"
WORK = f"""set -e
export GIT_AUTHOR_DATE='2020-01-01T00:00Z' GIT_COMMITTER_DATE='2020-01-01T00:00Z' PYTHONDONTWRITEBYTECODE=1
git status --short
git switch -qc topic
echo '# topic' >> django/__init__.py; git mv docs/faq docs/questions; git rm -rq django/contrib/gis/locale
git status --short; git commit -qam topic
git switch -q main; echo '# main' >> django/shortcuts.py; git commit -qam main
git switch -q topic; git rebase -q main
git log --format=%H; git status --short
rg -c 'return self' django | sort | cksum
export PYTHONPATH=.
{sys.executable} tests/runtests.py --parallel 1 {SUITES} 2>&1 |
  grep -E '^(Ran|OK|FAIL|ERROR)'
"""


def unused(folder, names):
    """What only the soak copies: the docs, tests and translations that the work does not name."""
    place = Path(folder).relative_to(TOOLS / "django")
    if place == Path("docs"):
        return set(names) - {"faq"}
    if place == Path("tests"):
        return {name for name in names if Path(folder, name).is_dir()} - set(SUITES.split())
    return {"locale"} if place.parent == Path("django/contrib") and place.name != "gis" else ()


def test_git_and_the_projects_own_tests_give_the_same_results(user):
    shutil.copytree(TOOLS / "django", user.project, dirs_exist_ok=True, ignore=None if SOAK else unused)
    user.git("config", "gc.auto", "0")
    user.git("add", "-A")
    user.git(
        "commit", "-qm", "start", env=dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "@1 +0000")
    )
    start = user.git("rev-parse", "HEAD").strip()
    inside = user.inside(WORK, timeout=170)
    user.outside(f"git switch -q main; git reset -q --hard {start}; git branch -qD topic")
    outside = user.outside(WORK)
    assert (inside.returncode, inside.stderr) == (outside.returncode, outside.stderr) == (0, "")
    assert re.sub(r"in [\d.]+s", "", inside.stdout) == re.sub(r"in [\d.]+s", "", outside.stdout)
    assert re.search(r"Ran \d{3} tests.*\nOK", inside.stdout)
