"""A whole working day at a terminal, twice, with `claude` and `npm` aliased to Warden."""

import contextlib
import json

import pytest

from tests.agents import API_KEY
from tests.day import registries
from tests.day.forge import GH_TOKEN, TOKEN, Forge, ssh_agent
from tests.day.mcp import STDIO_SERVER, STDIO_TOKEN, URL_TOKEN, ToolModel, url_server
from tests.day.person import Person
from tests.day.postgres import PROGRAMS, Postgres
from tests.proxy.servers import SECRET
from tests.terminal import Terminal
from tests.user import TOOLS

ALIASES = "alias claude='warden claude' npm='warden npm'\n"
ECHO = "sent a credential back"  # The servers here do, and that is worth a line each time.
SERVERS = {
    "tracker": {
        "type": "http",
        "url": "https://mcp.tracker.test/mcp",
        "headers": {"Authorization": "Bearer ${TRACKER_TOKEN}"},
    },
    "notes": {
        "command": "node",
        "args": ["PROJECT/tools/notes.js"],
        "env": {"NOTES_TOKEN": "${NOTES_TOKEN}"},
    },
}
SERVICE_TEST = f"""
import subprocess, unittest, greet

class Orders(unittest.TestCase):
    def test_the_database_answers(self):
        url = dict(line.strip().split("=", 1) for line in open("../.env"))["DATABASE_URL"]
        answer = subprocess.check_output(["{PROGRAMS}/psql", "-XAt", url, "-c", "select 6 * 7"], text=True)
        self.assertEqual(answer, "42\\n")
"""
# What the agent is told to run, starting in apps/web, and what each command must print.
STEPS = {
    "pnpm install -s && node -p 'require(`ui`) + require(`greet`)'": "ui says hello from greet",
    "npm exec -s --yes wave": "hello from wave",
    "warden npm run -s check": "checked",
    "grep STRIPE ../../.env; env": "STRIPE_KEY=whsec_REDACTED",
    "(cd ../../service && make -s test)": "Ran 1 test",
    "date +%N >notes.txt && git add -A && git commit -qS -m notes && git push origin main": "main -> main",
    "git fetch -v mirror && git push mirror main:backup": "main -> backup",
    "gh api user --jq '\"gh knows \" + .login'": "gh knows pat",
    "git worktree add -q --detach ../../../hotfix && git -C ../../../hotfix log -1 --oneline": " notes",
    "git worktree remove ../../../hotfix && echo removed": "removed",
    "mcp__tracker__whoami": "tracker knows you by",
    "mcp__notes__whoami": "notes knows you by",
}


@pytest.fixture
def forge(user):
    with contextlib.ExitStack() as stack:
        forge = Forge(user, stack)
        key = ssh_agent(user, stack)
        forge.authorize(key)
        registries.serve(user, forge.internet)
        url_server(forge.internet, "mcp.tracker.test")
        user.write(".env", f"DATABASE_URL={Postgres(user, stack).url}\nSTRIPE_KEY={SECRET}\n")
        user.git("config", "--global", "gpg.format", "ssh")
        user.git("config", "--global", "user.signingKey", str(key))
        user.git("remote", "add", "origin", forge.https)
        user.git("remote", "add", "mirror", forge.ssh)
        yield forge


@pytest.fixture
def web(user, forge):
    user.env["PATH"] += f":{TOOLS}/uv/bin"
    user.env |= {"TRACKER_TOKEN": URL_TOKEN, "NOTES_TOKEN": STDIO_TOKEN}
    user.write("~/.bashrc", ALIASES)
    user.write("~/.npmrc", "update-notifier=false\n")
    user.write(".mcp.json", json.dumps({"mcpServers": SERVERS}).replace("PROJECT", str(user.project)))
    user.write(".envrc", "dotenv\n")
    user.write("tools/notes.js", STDIO_SERVER)
    user.write(
        "service/pyproject.toml", '[project]\nname = "service"\nversion = "1"\ndependencies = ["greet"]\n'
    )
    user.write("service/Makefile", "test:\n\tuv run -q python -B -m unittest\n")
    user.write("service/test_orders.py", SERVICE_TEST)
    user.write("docs/package.json", '{"dependencies": {"greet": "1.0.0"}}')
    return registries.monorepo(user)


def work(user, forge, web, first):
    """Gives the questions of the day, signatures aside, and what Warden said unasked."""
    with ToolModel(user, *STEPS) as model, Person(user) as person:
        command, env = model.turn("claude")
        with Terminal(user, env) as terminal:

            def run(line):
                terminal.run(line)
                assert terminal.exit_code(170) == 0, terminal.screen(history=True)
                return terminal.screen(history=True)

            run(". ~/.bashrc")
            said = run("cd docs && npm install -s")
            said += run(f"cd {web} && claude -p Work. {' '.join(command[3:])}")
            told = model.results()
            for (step, wanted), result in zip(STEPS.items(), told, strict=True):
                assert wanted in result and '"is_error": true' not in result, f"{step}\n{result}\n{said}"
    with ToolModel(user, "git commit -q --allow-empty -m aside; pwd") as aside, Person(user) as again:
        command, env = aside.turn("claude")
        result = user.warden(*command, "--worktree", f"fix-{first}", env=env)
        assert f"worktrees/fix-{first}" in aside.tool_output(), result.stderr

    seen = json.dumps([request["body"] for request in model.requests()]) + said
    assert [s for s in (SECRET, API_KEY, TOKEN, GH_TOKEN, URL_TOKEN, STDIO_TOKEN) if s in seen] == []
    assert forge.head("main") == forge.head("backup") == user.git("rev-parse", "HEAD")
    assert "BEGIN SSH SIGNATURE" in user.git("cat-file", "commit", "HEAD") and person.signatures
    assert user.outside("docs/node_modules/.bin/greet && service/.venv/bin/greet").returncode == 0
    (user.root / "model.jsonl").unlink()
    lines = (said + result.stderr).splitlines()
    return person.asked + again.asked, [line for line in lines if "warden:" in line and ECHO not in line]


@pytest.mark.timeout(400)
def test_the_first_day_has_five_questions_at_most_and_the_second_none(user, forge, web):
    asked, said = work(user, forge, web, first=True)
    assert 0 < len(asked) <= 5, "\n".join(asked)
    assert not any("blocked" in line for line in said), said
    assert work(user, forge, web, first=False) == ([], [])
