"""`warden acp`, with the sandbox and the audit on, beside datalayer-agent-shield and no proxy at all."""

import contextlib
import json
import os
import select
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench import measure

HERE = Path(__file__).resolve().parent
PEER = HERE.parent / ".tools/agent-shield/bin/agent-shield"
AGENT = [os.path.realpath(sys.executable), "-IS", str(HERE / "acp_agent.py")]
TRIPS, CHUNKS, LARGE, ROUNDS = 500, 20_000, 10 << 20, 5

# One file for both: reads are allowed, and no limit stops the count.
POLICY = """\
scope: session
rules: [{name: read inside, decision: allow, classes: [read], where: inside}]
limits: {tool_calls: {soft: 100000, hard: 200000}}
"""


class Failed(Exception):
    pass


class Client(contextlib.AbstractContextManager):
    """Just enough of an editor. It answers a request only where there is no proxy to do so."""

    def __init__(self, proxy, project):
        self.proxy, self.project = proxy, project
        self.buffer, self.chunks, self.count = bytearray(), [], 0
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        start = time.perf_counter()
        self.process = subprocess.Popen(
            [*proxy, *AGENT], cwd=project, bufsize=0, start_new_session=True, **pipes
        )
        os.set_blocking(self.process.stdin.fileno(), False)
        self.call("initialize", protocolVersion=1, clientCapabilities={})
        self.initialized = (time.perf_counter() - start) * 1000
        self.session = self.call("session/new", cwd=str(project), mcpServers=[])["sessionId"]
        self.opened = (time.perf_counter() - start) * 1000

    def __exit__(self, *_):
        self.process.stdin.close()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def pump(self, writing=()):
        """Take in what is readable, also while waiting to write, so that large messages cannot deadlock."""
        readable, writable, _ = select.select([self.process.stdout], writing, [], 30)
        if not readable and not writable:
            raise Failed("no reply in 30 s")
        if readable:
            if not (data := self.process.stdout.read(1 << 20)):
                raise Failed("it exited")
            self.buffer += data

    def send(self, **message):
        data = memoryview(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        try:
            while data := data[self.process.stdin.write(data) or 0 :]:
                self.pump([self.process.stdin])
        except BrokenPipeError:
            raise Failed("it closed its input") from None

    def receive(self):
        scanned = 0
        while (end := self.buffer.find(b"\n", scanned)) < 0:
            scanned = len(self.buffer)
            self.pump()
        line = self.buffer[:end]
        del self.buffer[: end + 1]
        return json.loads(line)

    def call(self, method, **params):
        self.count += 1
        self.send(id=self.count, method=method, params=params)
        while "method" in (message := self.receive()):
            self.serve(message)
        if "error" in message:
            raise Failed(message["error"]["message"])
        return message["result"]

    def serve(self, message):
        if "id" not in message:
            if message["params"]["update"]["sessionUpdate"] == "agent_message_chunk":
                self.chunks.append(message["params"]["update"]["content"]["text"])
        elif self.proxy:
            raise Failed(f"{message['method']} reached the editor")
        elif message["method"] == "fs/read_text_file":
            self.send(id=message["id"], result={"content": Path(message["params"]["path"]).read_text()})
        else:
            self.send(id=message["id"], result={"outcome": {"outcome": "selected", "optionId": "once"}})

    def turn(self, text="", **job):
        """The job's result, the chunks before it, and the seconds that it took."""
        self.chunks, start = [], time.perf_counter()
        blocks = [{"type": "text", "text": part} for part in (json.dumps(job), text)]
        stop = self.call("session/prompt", sessionId=self.session, prompt=blocks)["stopReason"]
        if stop != "end_turn" or not self.chunks:
            raise Failed(f"the turn ended with {stop}")
        return json.loads(self.chunks[-1]), self.chunks[:-1], time.perf_counter() - start

    def round_trip(self, op):
        paths = [str(self.project / f"{number}.txt") for number in range(TRIPS)]  # Distinct: no cache helps.
        times = self.turn(op=op, paths=paths)[0]
        if len(times) != TRIPS:
            raise Failed(f"only {len(times)} of {TRIPS} succeeded")
        return statistics.median(times) * 1e6

    def stream(self):
        _, chunks, seconds = self.turn(op="stream", count=CHUNKS)
        if [int(chunk[:8]) for chunk in chunks] != list(range(CHUNKS)):
            raise Failed("chunks were lost or reordered")
        return seconds / CHUNKS * 1e6

    def memory(self):
        """The peak resident size of each process of the proxy, summed, in MiB. The agent is left out."""
        pids, total = [self.process.pid], 0
        for pid in pids:
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/cmdline").read_text().split("\0")[: len(AGENT)] != AGENT:
                    status = Path(f"/proc/{pid}/status").read_text().splitlines()
                    total += sum(int(line.split()[1]) for line in status if line.startswith("VmHWM:"))
                for children in Path(f"/proc/{pid}/task").glob("*/children"):
                    pids += children.read_text().split()
        return total / 1024


def everything(proxy, project):
    with Client(proxy, project) as client:
        return {
            ("first initialize", "ms"): client.initialized,
            ("first initialize and session/new", "ms"): client.opened,
            ("streaming, for each chunk", "us"): client.stream(),
            ("permission round trip", "us"): client.round_trip("permission"),
            ("memory after all that", "MiB"): client.memory(),
            ("fs/read_text_file round trip, 4 KiB", "us"): client.round_trip("read"),
        }


def large(proxy, project):
    with Client(proxy, project) as client:
        try:
            _, chunks, seconds = client.turn("x" * LARGE, op="large")
        except Failed as failure:
            return f"FAILED: {failure}"
    return f"{seconds * 1000:,.0f} ms" if chunks == ["x" * LARGE] else "FAILED: it arrived changed"


def main():
    with tempfile.TemporaryDirectory(dir=Path.home()) as folder:
        policy, project = Path(folder, "policy.yaml"), Path(folder, "project")
        policy.write_text(POLICY)
        project.mkdir()
        for number in range(TRIPS):
            (project / f"{number}.txt").write_text(("y" * 63 + "\n") * 64)
        proxies = {
            "warden": [shutil.which("warden"), "acp", "--policy", policy, "--"],
            "agent-shield": [PEER, "run", "--policy", policy, "--"],
            "no proxy": [],
        }
        jobs = {name: lambda proxy=proxy: everything(proxy, project) for name, proxy in proxies.items()}
        runs = measure.interleave(jobs, ROUNDS)
        for key in runs["warden"][0]:
            measure.report(
                f"ACP: {key[0]}", {name: [run[key] for run in runs[name]] for name in runs}, key[1]
            )
        print("\nACP: a 10 MiB message to the agent, and one back")
        for name, proxy in proxies.items():
            print(f"  {name:<22}{large(proxy, project)}")


if __name__ == "__main__":
    main()
