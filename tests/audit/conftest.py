import pytest

from warden.audit.log import AuditLog


@pytest.fixture
def folder(user):
    return user.path("~/.local/state/warden/audit")


@pytest.fixture
def session(user, folder):
    """The log of two sessions. The later one did a bit of everything, some of it with hostile names."""
    AuditLog("older-1", folder=str(folder)).record("change", path="/elsewhere/old.txt", change="write")
    log, project = AuditLog("newer-2", folder=str(folder)), str(user.project)
    log.record("session", phase="start", command=["claude", "-p", "fix it"], project=project)
    for _ in range(2):
        log.record(
            "connection",
            door="proxy",
            verdict="allow",
            host="api.anthropic.com",
            port=443,
            rule="profile hosts",
        )
    refusal = {
        "verdict": "deny",
        "reason": "not in network.allow",
        "hint": "warden --allow-host cdn.test claude",
    }
    log.record("decision", door="proxy", effect="connect", host="cdn.test", port=443, **refusal)
    question = {"question": "claude wants to write .envrc", "answer": "once", "reason": "a shell runs it"}
    log.record(
        "decision", door="view", effect="write", paths=[f"{project}/.envrc"], verdict="allow", **question
    )
    log.record("change", path=f"{project}/src/café.py", change="write")
    log.record(
        "change", path=f"{project}/<img src=x onerror=alert(1)>\x1b[2J\x9b\u202e\udcff\n", change="create"
    )
    log.record("session", phase="end", exit_code=0)
    return log
