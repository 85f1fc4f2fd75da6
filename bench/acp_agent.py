"""An ACP agent with no model. Each prompt names a job; the turn's last chunk is its result."""

import itertools
import json
import sys
import time

OPTIONS = [
    {"optionId": "once", "name": "Allow", "kind": "allow_once"},
    {"optionId": "no", "name": "Reject", "kind": "reject_once"},
]
ids = itertools.count(1)


def send(**message):
    sys.stdout.buffer.write(json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode() + b"\n")
    sys.stdout.buffer.flush()


def call(method, **params):
    mine = next(ids)
    send(id=mine, method=method, params={"sessionId": "s", **params})
    while (message := json.loads(sys.stdin.buffer.readline())).get("id") != mine:
        pass
    return message.get("result", {})


def say(text):
    update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
    send(method="session/update", params={"sessionId": "s", "update": update})


def permission(path):
    tool = {"toolCallId": path, "title": "Read file", "kind": "read", "status": "pending"}
    tool |= {"locations": [{"path": path}], "rawInput": {"path": path}}
    result = call("session/request_permission", toolCall=tool, options=OPTIONS)
    return result.get("outcome", {}).get("optionId") == "once"


def read(path):
    return len(call("fs/read_text_file", path=path).get("content", "")) == 4096


def run(job, text):
    if job["op"] in ("permission", "read"):
        trip, times = permission if job["op"] == "permission" else read, []
        for path in job["paths"]:  # Timed here, where an agent feels it.
            start = time.perf_counter()
            if trip(path):
                times.append(time.perf_counter() - start)
        return times
    if job["op"] == "stream":
        for number in range(job["count"]):
            say(f"{number:08d} ".ljust(64, "x"))
    elif job["op"] == "large":
        say(text)
    return None


def main():
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if message.get("method") == "initialize":
            send(id=message["id"], result={"protocolVersion": 1, "authMethods": [], "agentCapabilities": {}})
        elif message.get("method") == "session/new":
            send(id=message["id"], result={"sessionId": "s"})
        elif message.get("method") == "session/prompt":
            job, text = (block["text"] for block in message["params"]["prompt"])
            say(json.dumps(run(json.loads(job), text)))
            send(id=message["id"], result={"stopReason": "end_turn"})


if __name__ == "__main__":
    main()
