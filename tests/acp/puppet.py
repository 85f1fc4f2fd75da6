"""An agent that the test moves by hand, through extension notifications, from outside the sandbox.

It reports what it gets as `_puppet/got`, and answers only `initialize`, a login and `session/new`.
"""

import json
import os
import subprocess
import sys

CAPABILITIES = {
    "loadSession": True,
    "sessionCapabilities": {
        name: {} for name in ("list", "resume", "close", "fork", "additionalDirectories")
    },
}


def write(data):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def send(**message):
    write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


def obey(method, params):
    if method == "_puppet/write":
        write(params["text"].replace("@FILL@", "x" * params.get("fill", 0)).encode())
    elif method == "_puppet/exit":
        print(params["words"], file=sys.stderr, flush=True)
        os._exit(params["code"])
    elif method == "_puppet/run":
        script = ["bash", "-c", params["script"]]
        result = subprocess.run(script, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        send(
            method="_puppet/ran", params={"output": result.stdout + result.stderr, "code": result.returncode}
        )


def main():
    for line in sys.stdin.buffer:
        message = json.loads(line)
        method, params = message.get("method", ""), message.get("params") or {}
        if method.startswith("_puppet/"):
            obey(method, params)
            continue
        report = message if len(line) < 4 << 20 else {"id": message.get("id"), "length": len(line)}
        send(method="_puppet/got", params={"message": report})
        orders = (params.get("_meta") or {}).get("puppet", {})
        if method == "initialize":
            result = {"protocolVersion": 1, "agentCapabilities": CAPABILITIES, "authMethods": []}
            send(id=message["id"], result=result | orders)
        elif method == "authenticate":
            send(id=message["id"], result={})
        elif method == "session/new" and orders != "wait":
            send(id=message["id"], result={"sessionId": os.urandom(6).hex()} | orders)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--login"]:
        print(
            "logging in to",
            os.environ.get("LOGIN_SITE"),
            "seeing it" if os.path.exists(sys.argv[2]) else "inside",
        )
    else:
        main()
