SECRET = "hunter2-" + "Zq81xKw0pLm4"
ANY_COMMAND = "rules: [{name: any, decision: allow, classes: [execute]}]"


def create(talk, command, **params):
    return talk.agent_calls("terminal/create", command=command, **params)["result"]


def finish(talk, terminal):
    status = talk.agent_calls("terminal/wait_for_exit", **terminal)["result"]
    output = talk.agent_calls("terminal/output", **terminal)["result"]
    assert output.pop("exitStatus") == status
    talk.agent_calls("terminal/release", **terminal)
    return output | status


def approved(talk, command, **params):
    request = talk.agent_asks("terminal/create", command=command, **params)
    talk.choose("once")
    return talk.agent_gets(id=request)["result"]


def test_a_command_runs_in_the_agents_own_sandbox_and_environment(user, turn):
    user.write(".env", f"DB_PASSWORD={SECRET}\n")
    user.write("sub/file", "")
    talk = turn(env={"API_TOKEN": SECRET[::-1]})
    placeholder = talk.inside("echo mine > /tmp/note; echo $API_TOKEN")
    script = "cat /tmp/note; echo $API_TOKEN; echo $EXTRA >&2; pwd; cat ../.env; exit 3"
    terminal = approved(talk, script, cwd=str(user.path("sub")), env=[{"name": "EXTRA", "value": "a b"}])
    result = finish(talk, terminal)
    assert result["output"].startswith(f"mine\n{placeholder}a b\n{user.path('sub')}\nDB_PASSWORD=")
    assert SECRET not in result["output"] and "REDACTED" in placeholder
    assert (result["exitCode"], result["signal"], result["truncated"]) == (3, None, False)
    assert finish(talk, create(talk, "echo", args=["$HOME; id", "*"]))["output"] == "$HOME; id *\n"

    assert [call["kind"] for call in talk.updates("tool_call")] == ["execute", "execute"]
    assert "$HOME; id *" in str(talk.updates("tool_call_update")[-1])
    talk.update("tool_call", toolCallId="own", title="Run", content=[{"type": "terminal", **terminal}])
    assert "mine" in talk.updates("tool_call")[-1]["content"][0]["content"]["text"]


def test_variables_and_the_folder_are_part_of_the_decision(user, turn):
    talk = turn()
    request = talk.agent_asks(
        "terminal/create", command="ls", env=[{"name": "LD_PRELOAD", "value": "./x.so"}]
    )
    assert "LD_PRELOAD=./x.so" in talk.choose("no")
    assert talk.agent_gets(id=request)["error"]["code"] == -32010
    assert talk.agent_calls("terminal/create", command="ls", cwd=str(user.home))["error"]["code"] == -32010


def test_an_agent_that_asked_first_is_not_asked_about_twice(turn):
    talk = turn()
    request = talk.permission_to_run("touch a")
    talk.choose("yes")
    talk.outcome(request)
    assert finish(talk, create(talk, "touch a"))["exitCode"] == 0
    approved(talk, "touch a")  # "Once" was once.


def test_output_is_cut_from_the_start_at_a_character(turn):
    talk = turn(ANY_COMMAND)
    result = finish(talk, create(talk, "printf 'ab€€'", outputByteLimit=5))
    assert (result["output"], result["truncated"]) == ("€", True)
    result = finish(talk, create(talk, "head -c 3000000 /dev/zero | tr '\\0' x; printf '\\377end'"))
    assert (
        result["truncated"] and result["output"].endswith("x\ufffdend") and len(result["output"]) <= 1 << 20
    )


def test_kill_ends_the_whole_group_and_keeps_the_id(turn):
    talk = turn(ANY_COMMAND)
    terminal = create(talk, "sleep 987 & touch started; sleep 987; echo done")
    talk.inside("until [ -e started ]; do sleep 0.02; done")
    assert "exitStatus" not in talk.agent_calls("terminal/output", **terminal)["result"]
    waiting = talk.agent_asks("terminal/wait_for_exit", **terminal)
    talk.agent_sends(method="$/cancel_request", params={"requestId": waiting})
    assert talk.agent_gets(id=waiting)["error"]["code"] == -32800
    talk.agent_calls("terminal/kill", **terminal)
    assert finish(talk, terminal) == {"output": "", "truncated": False, "exitCode": None, "signal": "SIGKILL"}
    assert talk.agent_calls("terminal/output", **terminal)["error"]["code"] == -32002

    talk.agent_calls("terminal/release", **create(talk, "sleep 987"))
    create(talk, "sleep 987")
    closing = talk.editor_asks("session/close", sessionId=talk.session)
    talk.agent_sends(id=closing, result={})
    assert (
        talk.inside("while pgrep -x sleep >/dev/null; do read -t 0.02 <> <(:); done; echo none") == "none\n"
    )
