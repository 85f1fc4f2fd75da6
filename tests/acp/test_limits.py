def read_many(talk, count):
    for _ in range(count):
        talk.report("read", locations=[{"path": "a.py"}])


def test_the_default_limits_ask_once_and_can_be_raised(turn):
    talk = turn()
    read_many(talk, 100)
    assert not talk.questions()
    read_many(talk, 1)
    assert "100" in talk.choose("run")
    assert talk.end_turn() == "end_turn"
    talk.prompt()
    read_many(talk, 99)
    assert len(talk.questions()) == 1

    request = talk.permission_to_run("ls")
    assert "200" in talk.choose("run")
    assert talk.outcome(request) == "yes"
    read_many(talk, 5)
    assert talk.end_turn() == "end_turn"
    assert len(talk.questions()) == 2


def test_a_no_at_a_limit_ends_the_turn_and_a_new_thread_starts_afresh(turn):
    talk = turn("limits: {tool_calls: {soft: 2, hard: 9}}")
    for number in range(3):  # Neither a sub-agent nor a reused id resets the count.
        talk.report("read", session=f"sub-{number}", toolCallId="same", locations=[{"path": "a.py"}])
    talk.agent_sends(id=talk.turn, result={"stopReason": "end_turn"})
    talk.choose("no")
    assert talk.editor_gets(id=talk.turn)["result"]["stopReason"] == "cancelled"
    talk.new_thread()
    talk.prompt()
    assert talk.outcome(talk.permission_to_run("ls")) == "yes"


def test_a_limit_that_was_written_down_is_not_raised_from_the_editor(user, turn):
    user.write(
        "~/.config/warden/warden.yaml", "scope: organization\nlimits: {tool_calls: {soft: 2, hard: 2}}"
    )
    talk = turn()
    read_many(talk, 2)
    assert talk.outcome(talk.permission_to_run("ls")) == "no"
    assert "limits.tool_calls" in talk.said()
    read_many(talk, 1)
    assert talk.end_turn() == "cancelled"
    assert not talk.questions()


def test_no_limit_softens_a_denial(turn):
    talk = turn(
        "limits: {tool_calls: {soft: 1, hard: 9}}\nrules: [{name: keep, decision: deny, classes: [delete]}]"
    )
    read_many(talk, 1)
    assert talk.outcome(talk.permission("delete", locations=[{"path": "a.py"}])) == "no"
    assert not talk.questions()


def test_open_terminals_and_bytes_written_are_counted(user, turn):
    talk = turn()
    terminals = [talk.agent_calls("terminal/create", command="pwd")["result"] for _ in range(4)]
    request = talk.agent_asks("terminal/create", command="pwd")
    assert "terminals" in talk.choose("no")
    assert "error" in talk.agent_gets(id=request)
    talk.agent_calls("terminal/release", **terminals[0])
    assert "result" in talk.agent_calls("terminal/create", command="pwd")

    big = str(user.path("big.txt"))
    assert "result" in talk.agent_calls("fs/write_text_file", path=big, content="x" * (5 << 20))
    request = talk.agent_asks("fs/write_text_file", path=big, content="one more")
    talk.choose("no")
    assert "error" in talk.agent_gets(id=request)
    assert user.path("big.txt").stat().st_size == 5 << 20
    request = talk.permission("edit", content=[{"type": "diff", "path": big, "newText": "one more"}])
    talk.choose("run")
    assert talk.outcome(request) == "yes"
