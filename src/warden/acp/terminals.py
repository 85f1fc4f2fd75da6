"""`terminal/*`: commands that Warden runs for the agent, in the agent's own sandbox."""

import codecs
import os
import select
import shlex
import signal
import threading

from warden.acp import verdicts, wire
from warden.acp.agent import Agent, as_fault, in_background
from warden.acp.calls import elsewhere, resolve
from warden.acp.editor import text_content
from warden.acp.threads import Box, Errand
from warden.acp.wire import Fault, Json, get
from warden.acp.workplace import Process
from warden.base.messages import printable
from warden.policy.action import Action

MAX_OUTPUT = 1 << 20
MAX_SHOWN = 16 << 10


class Terminal:
    def __init__(self, errand: Errand, process: Process, output: int, limit: int) -> None:
        self.thread, self.session = errand.thread, errand.session
        self.process = process
        self.status: Json | None = None
        self.waiting: list[Box] = []
        self._descriptor: int | None = output
        self._limit = limit
        self._tail = bytearray()
        self._truncated = False
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._lock = threading.Lock()
        os.set_blocking(output, False)

    def collect(self) -> None:
        """Read until all writers have gone, which may be long after the command itself."""
        assert self._descriptor is not None
        poll = select.poll()
        poll.register(self._descriptor, select.POLLIN)
        while poll.poll() and self.take():
            pass
        with self._lock:
            os.close(self._descriptor)
            self._descriptor = None

    def take(self) -> bool:
        with self._lock:
            try:
                data = b"" if self._descriptor is None else os.read(self._descriptor, MAX_OUTPUT)
            except BlockingIOError:
                return True
            self._tail += self._decode(data, not data).encode()
            if len(self._tail) > self._limit:
                del self._tail[: len(self._tail) - self._limit]
                self._truncated = True
            return bool(data)

    def output(self) -> Json:
        status = self.status
        with self._lock:
            # All that can be invalid here is the rest of a character that was cut at the start.
            result: Json = {"output": self._tail.decode(errors="ignore"), "truncated": self._truncated}
        return {**result, "exitStatus": status} if status else result

    def content(self) -> Json:
        return text_content(self.output()["output"][-MAX_SHOWN:].replace("\r\n", "\n"))


class Terminals:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._open: dict[str, Terminal] = {}
        self._released: dict[str, Json] = {}

    def create(self, errand: Errand, params: Json) -> Json:
        agent, thread = self._agent, errand.thread
        command, line, env = _command(params)
        limit = wire.count(params, "outputByteLimit")
        cwd = resolve(wire.absolute(params.get("cwd") or (*agent.roots, "/")[0], "cwd"), "/")[0]
        action = Action(
            "acp",
            "execute",
            elsewhere(cwd, agent.roots),
            kind="execute",
            command=line,
            cwd=cwd,
            roots=agent.roots,
            served=True,
        )
        identifier = wire.own_id()
        call = {"toolCallId": identifier, "title": printable(line), "kind": "execute"}
        agent.editor.update(errand.session, "tool_call", **call, rawInput={"command": line, "cwd": cwd})
        thread.totals["terminals_open"] += 1
        try:
            verdicts.clear(agent, errand, action, call, {"terminals_open": thread.totals["terminals_open"]})
            output, sink = os.pipe()
            try:
                process = agent.workplace.spawn(command, cwd, env, None, sink, sink)
            except BaseException:
                os.close(output)
                raise
            finally:
                os.close(sink)
        except Exception as error:
            thread.totals["terminals_open"] -= 1
            fault = as_fault(error)
            self._report(errand.session, identifier, "failed", text_content(fault.message))
            raise fault from None
        terminal = Terminal(errand, process, output, MAX_OUTPUT if limit is None else min(limit, MAX_OUTPUT))
        name = wire.own_id()
        self._open[name] = terminal
        self._report(errand.session, identifier, "in_progress")
        in_background(terminal.collect)
        in_background(lambda: self._attend(terminal, identifier, line))
        return {"terminalId": name}

    def output(self, errand: Errand, params: Json) -> Json:
        return self._find(errand, params).output()

    def wait_for_exit(self, errand: Errand, params: Json) -> Json:
        terminal = self._find(errand, params)
        terminal.waiting.append(errand.box)
        status = terminal.status or errand.box.get()
        if status is None:
            raise Fault(wire.CANCELLED, "cancelled")
        return status

    def kill(self, errand: Errand, params: Json) -> Json:
        process = self._find(errand, params).process
        process.signal(signal.SIGKILL, group=True)
        return {}

    def release(self, errand: Errand, params: Json) -> Json:
        self._find(errand, params)
        self._release(params["terminalId"])
        return {}

    def release_all(self, session: str) -> None:
        for name, terminal in list(self._open.items()):
            if terminal.thread.id == session:
                self._release(name)

    def spell_out(self, call: Json) -> bool:
        """Put text in place of Warden's terminals in a tool call: the editor has never heard of them."""
        changed = False
        for index, part in enumerate(content := get(call, "content", list)):
            name = get(part, "terminalId", str)
            terminal = self._open.get(name)
            if text := (terminal.content() if terminal else self._released.get(name)):
                content[index], changed = text, True
        return changed

    def _release(self, name: str) -> None:
        if terminal := self._open.pop(name, None):
            self._released[name] = terminal.content()
            if len(self._released) > 256:
                del self._released[next(iter(self._released))]
            terminal.thread.totals["terminals_open"] -= 1
            terminal.process.signal(signal.SIGKILL, group=True)

    def _find(self, errand: Errand, params: Json) -> Terminal:
        terminal = self._open.get(wire.need(params, "terminalId", str))
        if terminal is None or terminal.session != errand.session:
            raise Fault(wire.NOT_FOUND, "this session has no such terminal")
        return terminal

    def _attend(self, terminal: Terminal, call: str, line: str) -> None:
        code = terminal.process.wait()
        terminal.take()  # What it wrote last may still be in the pipe.
        number = terminal.process.killed_by
        names = {member.value: member.name for member in signal.Signals}
        status: Json = {"exitCode": None, "signal": names.get(number, str(number))}
        status = status if number else {"exitCode": code, "signal": None}
        self._report(terminal.session, call, "failed" if code else "completed", terminal.content())
        terminal.status = status
        for box in list(terminal.waiting):
            box.put(status)
        self._agent.workplace.gate.note("terminal", thread=terminal.thread.id, command=line, exit_code=code)

    def _report(self, session: str, call: str, status: str, *content: Json) -> None:
        self._agent.editor.update(
            session, "tool_call_update", toolCallId=call, status=status, content=content
        )


def _command(params: Json) -> tuple[list[str], str, dict[str, str]]:
    """What to run, the shell line that means the same, and the variables to add."""
    program = wire.system_text(params.get("command"), "command")
    arguments = [
        wire.system_text(a, "args") for a in wire.need({"args": params.get("args") or []}, "args", list)
    ]
    env = {}
    for variable in wire.need({"env": params.get("env") or []}, "env", list):
        name = get(variable, "name", str)
        if not (name.isascii() and name.isidentifier()):
            raise Fault(wire.INVALID_PARAMS, "each entry of `env` needs a variable's `name` and a `value`")
        env[name] = wire.system_text(variable.get("value"), "env")
    # Agents put whole shell lines in `command`, because editors hand it to a shell.
    line = shlex.join([program, *arguments]) if arguments and " " not in program else program
    if arguments and " " in program:
        line = f"{shlex.quote(program) if os.path.isfile(program) else program} {shlex.join(arguments)}"
    shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
    settings = " ".join(f"{name}={shlex.quote(value)}" for name, value in env.items())
    shown = f"{settings} bash -c {shlex.quote(line)}" if env else line
    return [shell, "-c", line], shown, env
