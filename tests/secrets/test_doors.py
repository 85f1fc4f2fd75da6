"""What the view withholds, nothing else shows."""

import sys

from tests.redact.samples import token
from tests.secrets.test_binaries import allow, database

KEY = token(3)
MASK = """import sys
from warden.base.errors import WardenError
from warden.contract.check_sandbox import masked
from warden.plan.options import Options
from warden.plan.plan import make_plan
from warden.session.guards import open_project
project = open_project(make_plan(Options()))
for name in sys.argv[1:]:
    data = open(name, "rb").read()
    try:
        print(masked(project, f"{project.plan.project}/{name}", data) == data)
    except WardenError as error:
        print(error.message.split(",")[0])
"""


def test_a_check_gets_a_database_or_an_archive_as_the_view_gives_it(user):
    user.write(".env", f"API_KEY={KEY}\n")
    user.write("notes", "plain\n")
    user.outside("tar czf backup.tgz .env; tar czf plain.tgz notes")
    database(user, "allowed.db")
    database(user, "other.db")
    allow(user, "allowed.db")
    result = user.run(sys.executable, "-c", MASK, "backup.tgz", "plain.tgz", "allowed.db", "other.db")
    assert result.stdout == "backup.tgz is unreadable\nTrue\nTrue\nother.db is unreadable\n", result.stderr


def test_a_patch_leaves_out_an_archive_with_a_secret(user):
    user.write(".env", f"API_KEY={KEY}\n")
    user.outside("tar czf backup.tgz .env")
    user.inside("rm backup.tgz; tar czf new.tgz .git/HEAD; echo x >new")
    user.outside("tar czf new.tgz .env")
    result = user.warden("diff", "--patch")
    assert "GIT binary patch" not in result.stdout
    assert "+x" in result.stdout and ".tgz is unreadable" in result.stderr
