import json
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from msgspec.structs import replace

from tests.consent.gates import ObservedGate
from tests.policy.world import CONTEXT, PROJECT, policies, rules
from tests.terminal import until
from warden.base import folders
from warden.base.errors import WardenError
from warden.consent import answers
from warden.policy.action import Action

HOST = Action("proxy", "connect", host="a.test", port=443)


class Person:
    def __init__(self, *answers):
        self.answers, self.asked = list(answers), []

    def ask(self, question):
        self.asked.append(question.text)
        return self.answers.pop(0)


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


def gate_for(person, **texts):
    gate = ObservedGate(CONTEXT, policies(**texts), person)
    return gate, gate.log


@pytest.mark.parametrize(
    ("answer", "now", "again", "next_run"),
    [
        ("once", "allow", "ask", "ask"),
        ("run", "allow", "allow", "ask"),
        ("always", "allow", "allow", "allow"),
        ("no", "deny", "deny", "ask"),
        ("never", "deny", "deny", "deny"),
        (None, "deny", "ask", "ask"),
    ],
)
def test_how_long_an_answer_holds(answer, now, again, next_run):
    gate, log = gate_for(Person(answer))
    assert gate.settle(HOST).verdict == now
    assert (log[0]["question"], log[0]["answer"]) == (
        "claude wants to connect to a.test:443",
        answer or "nobody",
    )
    assert gate.decide(HOST).verdict == again
    assert gate.decide(Action("proxy", "connect", host="b.test", port=443)).verdict == "ask"
    assert gate_for(None)[0].decide(HOST).verdict == next_run
    answers.forget(PROJECT)
    assert gate_for(None)[0].decide(HOST).verdict == "ask"


def test_no_answer_softens_a_deny():
    gate_for(Person("always"))[0].settle(HOST)
    assert gate_for(None, team=rules("decision: deny, hosts: [a.test]"))[0].settle(HOST).verdict == "deny"


def test_with_nobody_to_ask_the_summary_says_how_to_allow_it():
    gate, _ = gate_for(None)
    for action in (HOST, HOST, Action("proxy", "connect", host="o1.sentry.io", port=443)):
        assert gate.settle(action).verdict == "deny"
    assert gate.summary() == [
        (
            "blocked connection to a.test:443: not in network.allow",
            "to allow it: warden --allow-host a.test -- claude",
        )
    ]


def test_a_flood_of_refusals_does_not_crowd_out_a_note():
    gate, _ = gate_for(None)
    for number in range(40):
        gate.settle(Action("proxy", "connect", host=f"h{number}.test", port=443))
    gate.note("vault", message="a secret was saved")
    assert [message for message, _ in gate.summary()][-2:] == ["a secret was saved", "blocked 28 more"]


def test_identical_actions_share_one_question_and_others_go_on():
    answered, asked = Event(), []

    class Slow:
        def ask(self, question):
            asked.append(question)
            return "run" if answered.wait(60) else None

    gate, _ = gate_for(Slow())
    with ThreadPoolExecutor(8) as pool:
        waiting = [pool.submit(gate.settle, HOST) for _ in range(8)]
        until(lambda: asked)
        assert gate.settle(Action("view", "read", (f"{PROJECT}/a",))).verdict == "allow"
        answered.set()
        assert {future.result().verdict for future in waiting} == {"allow"}
    assert len(asked) == 1


def test_a_yes_to_one_content_is_no_yes_to_another():
    gate, log = gate_for(Person("once", "no"))
    path = (f"{PROJECT}/.envrc",)
    assert gate.settle(Action("view", "write", path, after=b"hidden content")).verdict == "allow"
    assert gate.settle(Action("view", "write", path)).verdict == "deny"
    assert "hidden content" not in repr(log)


def test_a_standing_yes_does_not_cover_the_next_change_to_the_policy():
    gate, _ = gate_for(Person("always"))
    first, second = (
        Action("view", "write", (f"{PROJECT}/warden.yaml",), after=b"network: {allow: [%s]}" % host)
        for host in (b"a.test", b"b.test")
    )
    assert gate.settle(first).verdict == "allow"
    assert gate_for(None)[0].settle(second).verdict == "deny"


def test_a_yes_in_a_review_answers_no_other_question():
    """On macOS a process can outlive the program, and use the proxy while the user reviews."""
    gate, log = gate_for(None)
    change = Action("view", "write", (f"{PROJECT}/.envrc",), after=b"reviewed")
    with ThreadPoolExecutor(1) as pool:
        connections = pool.submit(lambda: {gate.settle(HOST).verdict for _ in range(2000)})
        assert {gate.settle_reviewed(change).verdict for _ in range(2000)} == {"allow"}
        assert connections.result() == {"deny"}
    assert gate.settle(change).verdict == "deny"
    assert {entry["answer"] for entry in log if entry["verdict"] == "allow"} == {"once"}


def test_no_protection_is_lost_when_threads_change_the_context_at_once(monkeypatch):
    def slow_replace(*arguments, **changes):
        time.sleep(0.001)  # Lets another thread in between reading the context and storing the new one.
        return replace(*arguments, **changes)

    gate, _ = gate_for(None)
    monkeypatch.setattr("warden.consent.gate.replace", slow_replace)
    worktrees = [f"/work/{number}" for number in range(20)]
    with ThreadPoolExecutor(8) as pool:
        for folder in worktrees:
            pool.submit(gate.offer_for_writing, folder)
            pool.submit(gate.protect_hooks, [f"{folder}/hooks"])
    for folder in worktrees:
        assert gate.decide(Action("view", "write", (f"{folder}/a.py",))).verdict == "allow"
        assert gate.decide(Action("view", "write", (f"{folder}/hooks/check",))).verdict == "ask"


def test_a_soft_limit_asks_once_and_a_written_hard_one_names_the_setting():
    person = Person("run")
    gate, _ = gate_for(person, organization="limits: {tool_calls: {soft: 2, hard: 4}}")
    assert [gate.count("tool_calls", total).verdict for total in range(1, 6)] == [*["allow"] * 4, "deny"]
    assert len(person.asked) == 1
    assert gate.summary()[0][1] == "to go on, raise limits.tool_calls.hard in organization"
    assert gate.peek_count("tool_calls", 3, "another thread").verdict == "ask"


def test_the_person_can_raise_a_default_hard_limit():
    gate, _ = gate_for(Person("run", "no"))
    assert [gate.count("tool_calls", total).verdict for total in (201, 400, 900)] == [
        "allow",
        "allow",
        "deny",
    ]


def test_a_policy_that_expires_in_a_session_fails_closed(monkeypatch):
    gate, _ = gate_for(None, organization="expires: 2999-01-01T00:00:00Z")
    read = Action("view", "read", (f"{PROJECT}/a",))
    assert gate.settle(read).verdict == "allow"
    monkeypatch.setattr(time, "time", lambda: 1e11)
    assert gate.settle(read).verdict == "deny"


@pytest.mark.parametrize(
    ("text", "message"), [(json.dumps({"version": 3}), "newer Warden"), ("{", "damaged")]
)
def test_a_record_that_cannot_be_read_is_refused(text, message):
    with open(f"{folders.private(folders.project_state(PROJECT))}/answers.json", "w") as file:
        file.write(text)
    with pytest.raises(WardenError, match=message):
        gate_for(None)
