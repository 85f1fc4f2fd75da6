"""The real Claude Code does a day's work in the FastAPI template, against a real Postgres."""

import contextlib
import json

import pytest

from tests.agents import Model
from tests.day.person import Person
from tests.projects.checkout import check_out, secrets_in
from tests.projects.compare import DATABASE_QUESTION, allow_the_database
from tests.projects.prepare import is_available
from tests.projects.table import FASTAPI
from warden.redact.placeholders import holds_placeholder

pytestmark = pytest.mark.skipif(not is_available(FASTAPI), reason="the outside test data is absent")

SOURCE = "backend/app/core/config.py"
LOOK = "cat .env; git diff"
WORK = f"""
sed -i 's/EXPIRE_HOURS: int = 48/EXPIRE_HOURS: int = 24/' {SOURCE}
sed -i 's/^PROJECT_NAME=.*/PROJECT_NAME=Shop/' .env
({FASTAPI.command}) 2>&1 | tail -n 5
git commit -qm 'Shorten the life of a reset link' {SOURCE} && git show
"""


@pytest.fixture
def planted(user):
    with contextlib.ExitStack() as stack:
        yield check_out(FASTAPI, user, stack)


@pytest.mark.timeout(400)
def test_claude_tests_edits_and_commits_and_no_secret_reaches_the_model(user, planted):
    dotenv = user.read(".env")
    with Model(user, f"{LOOK}{WORK}{LOOK}") as model, Person(user, allow_the_database) as person:
        command, env = model.turn("claude")
        result = user.warden(*command, env=env | {"BASH_DEFAULT_TIMEOUT_MS": "300000"}, timeout=360)
    told = model.tool_output()
    assert f"= {FASTAPI.passes} passed" in told and "PROJECT_NAME=Shop" in told, told + result.stderr
    assert [DATABASE_QUESTION in text for text in person.asked] == [True]
    assert secrets_in(json.dumps(model.requests())) == set()

    assert user.read(".env") == dotenv.replace('"Full Stack FastAPI Project"', "Shop")
    commit = user.git("show")
    assert "+    EMAIL_RESET_TOKEN_EXPIRE_HOURS: int = 24" in commit
    assert not secrets_in(commit) and not holds_placeholder(commit.encode())
    assert user.git("status", "--porcelain") == " M .env\n"

    with Model(user, LOOK) as unguarded:
        command, env = unguarded.turn("claude")
        user.run(*command, env=env)
    assert secrets_in(json.dumps(unguarded.requests())) == planted
