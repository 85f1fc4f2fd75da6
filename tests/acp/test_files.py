import json
import os

from tests.brokers.test_prompt_hook import checkpoints

SECRET = "hunter2-" + "Zq81xKw0pLm4"
BUFFERS = {"fs": {"readTextFile": True, "writeTextFile": True}}


def read(talk, name, **params):
    response = talk.agent_calls("fs/read_text_file", path=str(talk.user.path(name)), **params)
    return response["result"]["content"] if "result" in response else response["error"]


def write(talk, name, content):
    return talk.agent_calls("fs/write_text_file", path=str(talk.user.path(name)), content=content).get(
        "error"
    )


def read_with_buffer(talk, name, buffer, meanwhile=lambda: None, **params):
    request = talk.agent_asks("fs/read_text_file", path=str(talk.user.path(name)), **params)
    asked = talk.editor_gets(method="fs/read_text_file")
    assert set(asked["params"]) == {"sessionId", "path"}  # All of it: a part of a file cannot be masked.
    meanwhile()
    talk.editor_sends(id=asked["id"], result={"content": buffer})
    return talk.agent_gets(id=request)["result"]["content"]


def test_reads_are_exact(user, turn):
    user.write("a.txt", "\ufeffone\r\ntwo\x0cstill two\u2028\nthree")
    user.write("image.bin", b"\xff\xfe")
    os.mkfifo(user.path("pipe"))
    talk = turn(valid=False)
    assert read(talk, "a.txt") == user.read("a.txt")
    assert read(talk, "a.txt", line=2, limit=1) == "two\x0cstill two\u2028\n"
    assert read(talk, "a.txt", line=0, limit=1) == "\ufeffone\r\n"
    assert read(talk, "a.txt", line=3, limit=2**70) == "three"
    assert read(talk, "a.txt", line=2**70) == read(talk, "a.txt", limit=0) == ""
    assert read(talk, "missing.txt")["code"] == -32002
    assert "No such file" in read(talk, "missing.txt")["message"]
    assert "not UTF-8" in read(talk, "image.bin")["message"]
    assert "message" in read(talk, "pipe") and "message" in read(talk, ".")
    for params in ({"path": "a.txt"}, {"path": "/a\0"}, {"path": 3}, {"path": "/a", "line": -1}):
        assert talk.agent_calls("fs/read_text_file", **params)["error"]["code"] == -32602


def test_reads_are_masked_and_writes_restored_and_both_are_shown(user, turn):
    user.write(".env", f"DB_PASSWORD={SECRET}\r\nPORT=3000\r\n")
    talk = turn()
    shown = read(talk, ".env")
    assert "REDACTED" in shown
    assert write(talk, ".env", shown.replace("3000", "4000")) is None
    assert user.read(".env") == f"DB_PASSWORD={SECRET}\r\nPORT=4000\r\n"
    assert write(talk, ".env", shown.replace("DB_PASSWORD=", "OTHER="))["code"] == -32010
    assert user.read(".env") == f"DB_PASSWORD={SECRET}\r\nPORT=4000\r\n"

    calls = [(call["kind"], call["title"]) for call in talk.updates("tool_call")]
    assert calls == [("read", "Read .env"), ("edit", "Write .env"), ("edit", "Write .env")]
    reading, writing, refused = talk.updates("tool_call_update")
    assert (reading["status"], writing["status"], refused["status"]) == ("completed", "completed", "failed")
    diff = {
        "type": "diff",
        "path": str(user.path(".env")),
        "oldText": shown,
        "newText": shown.replace("3000", "4000"),
    }
    assert writing["content"] == [diff]
    assert SECRET not in json.dumps(talk.agent + talk.editor)


def test_a_write_creates_the_file_and_can_be_undone(user, turn):
    user.write("old.txt", "before")
    talk = turn()
    assert write(talk, "new/deep/ü.txt", "é\r\n") is None and write(talk, "old.txt", "after") is None
    assert (user.read("new/deep/ü.txt"), user.read("old.txt")) == ("é\r\n", "after")
    assert talk.updates("tool_call_update")[0]["content"][0]["oldText"] is None
    talk.close()
    assert user.warden("undo", "--yes").returncode == 0
    assert user.read("old.txt") == "before" and not user.path("new/deep/ü.txt").exists()


def test_each_prompt_makes_a_checkpoint(user, turn):
    talk = turn()
    assert write(talk, "first.txt", "1") is None
    assert talk.end_turn() == "end_turn"
    talk.prompt()
    assert write(talk, "second.txt", "2") is None
    talk.close()
    assert checkpoints(user) == [("start", []), ("prompt", ["first.txt"]), ("end", ["second.txt"])]


def test_paths_outside_are_refused_however_they_are_reached(user, turn):
    user.write("~/diary.txt", "dear diary")
    user.write("private/plan.txt", "dear diary")
    user.path("link").symlink_to(user.path("~/diary.txt"))
    user.path("up").symlink_to("..")
    talk = turn("filesystem: {deny: ['private/**']}", capabilities=BUFFERS)
    for name in ("~/diary.txt", "../diary.txt", "link", "up/diary.txt", "private/plan.txt", "/etc/passwd"):
        assert read(talk, name)["code"] == write(talk, name, "gone")["code"] == -32010
    assert user.read("~/diary.txt") == user.read("private/plan.txt") == "dear diary"
    assert not any(message.get("method", "").startswith("fs/") for message in talk.editor)
    assert "dear diary" not in json.dumps(talk.editor + talk.agent)


def test_a_write_anywhere_in_the_git_folder_asks(user, turn):
    talk = turn()
    for name in (".git/hooks/pre-commit", ".git/ORIG_HEAD", "agent-shield.yaml"):
        request = talk.agent_asks("fs/write_text_file", path=str(user.path(name)), content="planted")
        assert "planted" in talk.choose("no")
        assert talk.agent_gets(id=request)["error"]["code"] == -32010
        assert not user.path(name).exists()
    request = talk.agent_asks(
        "fs/write_text_file", path=str(user.path(".git/hooks/pre-commit")), content="wanted"
    )
    talk.choose("once")
    assert "result" in talk.agent_gets(id=request)
    assert user.read(".git/hooks/pre-commit") == "wanted"


def test_one_yes_covers_a_protected_file_and_its_new_folder(user, turn):
    talk = turn()
    settings = '{"permissions": {"allow": ["Bash"]}}'
    request = talk.agent_asks(
        "fs/write_text_file", path=str(user.path(".claude/settings.json")), content=settings
    )
    talk.choose("once")
    assert "result" in talk.agent_gets(id=request)
    assert user.read(".claude/settings.json") == settings

    # The agent words its own questions, so a yes to one of those opens nothing in the view.
    request = talk.permission("edit", locations=[{"path": str(user.path(".git/hooks/pre-push"))}])
    talk.choose("yes-always")
    talk.outcome(request)
    talk.start_inside("echo x > .git/hooks/pre-push")
    talk.choose("no")
    assert talk.result_inside() and not user.path(".git/hooks/pre-push").exists()


def test_unsaved_buffers_are_read_and_masked(user, turn):
    user.write("a.txt", "saved\r\n")
    user.write(".env", "PORT=3000\n")
    talk = turn(capabilities=BUFFERS)
    assert read_with_buffer(talk, "a.txt", "saved\nunsaved\n", line=2) == "unsaved\n"
    assert read_with_buffer(talk, "a.txt", "saved\n") == "saved\r\n"
    assert read_with_buffer(talk, "never-saved.txt", "draft") == "draft"
    shown = read_with_buffer(talk, ".env", f"PORT=3000\nDB_PASSWORD={SECRET}\n")
    assert shown.startswith("PORT=3000\nDB_PASSWORD=") and SECRET not in shown

    request = talk.agent_asks("fs/read_text_file", path=str(user.path("a.txt")))
    talk.editor_sends(
        id=talk.editor_gets(method="fs/read_text_file")["id"], error={"code": -32603, "message": "no"}
    )
    assert talk.agent_gets(id=request)["result"]["content"] == "saved\r\n"


def test_a_link_swapped_in_while_the_editor_reads_gains_nothing(user, turn):
    user.write("docs/a.txt", "harmless")
    talk = turn(capabilities=BUFFERS)

    def swap_and_swap_back():
        assert talk.inside("mv docs real && ln -s ~ docs && rm docs && mv real docs") == ""

    assert read_with_buffer(talk, "docs/a.txt", "dear diary", swap_and_swap_back) == "harmless"
