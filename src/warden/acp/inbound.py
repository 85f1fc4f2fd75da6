"""What becomes of each message from an agent."""

import contextlib
from collections.abc import Callable, Iterator

from warden.acp import modes, permissions, reports, wire
from warden.acp.agent import Agent, as_fault
from warden.acp.files import Files
from warden.acp.terminals import Terminals
from warden.acp.threads import Errand
from warden.acp.wire import Fault, Id, Json, get
from warden.base.messages import say

CALLS = ("tool_call", "tool_call_update")
MODES = ("current_mode_update", "config_option_update")


class Inbound:
    def __init__(self, agent: Agent, owners: dict[str, Agent]) -> None:
        self._agent = agent
        self._editor = agent.editor
        self._owners = owners
        self._files, self._terminals = Files(agent), Terminals(agent)
        self._served: dict[str, Callable[[Errand, Json], Json]] = {
            "fs/read_text_file": self._files.read,
            "fs/write_text_file": self._files.write,
            "terminal/create": self._terminals.create,
            "terminal/output": self._terminals.output,
            "terminal/wait_for_exit": self._terminals.wait_for_exit,
            "terminal/kill": self._terminals.kill,
            "terminal/release": self._terminals.release,
        }

    def run(self, descriptor: int) -> None:
        """Until the agent's output ends."""
        self._agent.on_close.append(self._terminals.release_all)
        with contextlib.closing(self._files):
            self._relay(descriptor)

    def _relay(self, descriptor: int) -> None:
        for line in wire.lines(self._paced(descriptor)):
            try:
                message, line = wire.parse(line)
            except Fault as fault:
                self._unreadable(line, fault)
                continue
            try:
                self._receive(message, line)
            except Exception as error:
                if "method" in message and "id" in message:
                    self._agent.send(wire.failure(message["id"], as_fault(error)))
                elif "method" not in message or not isinstance(error, Fault):
                    raise  # What cannot be judged or logged must not go on unseen.

    def _paced(self, descriptor: int) -> Iterator[bytes]:
        for chunk in wire.chunks(descriptor):
            yield chunk
            self._editor.outbox.wait_for_room()
            self._agent.outbox.wait_for_room(4 * wire.MAX_MESSAGE)

    def _unreadable(self, line: bytes, fault: Fault) -> None:
        identifier, is_response = wire.salvage(line)
        say(f"dropped a line from the agent: {fault.message}")
        if is_response:
            self._agent.answered(wire.failure(identifier, fault))
        elif (
            identifier is not None or fault.code != wire.PARSE_ERROR
        ):  # A stray line of logging gets no reply.
            self._agent.send(wire.failure(identifier, fault))

    def _receive(self, message: Json, line: bytes) -> None:
        agent, method = self._agent, message.get("method")
        if method is None:
            agent.answered(message, line)
            return
        params = get(message, "params", dict)
        session = get(params, "sessionId", str)
        if self._owners.get(session, agent) is not agent:
            raise Fault(wire.NOT_FOUND, "the session belongs to another workspace")
        if method == "session/update" and "id" not in message:
            self._update(session, params, message, line)
        elif method == "session/request_permission" or method.startswith(("fs/", "terminal/")):
            if "id" in message:
                self._serve(message["id"], method, params)
        elif method == "session/update" or method.startswith("proxy/"):
            raise Fault(wire.METHOD_NOT_FOUND, f"Method not found: {method}")
        elif method == "mcp/message" and get(params, "serverId", str) not in agent.lent_servers:
            raise Fault(wire.REFUSED, "warden: that MCP server is not in mcp.allow")
        elif method == "$/cancel_request":
            self._recall(params, message)
        elif "id" in message:
            self._forward(message, line)
        else:
            self._editor.outbox.put(line)

    def _update(self, session: str, params: Json, message: Json, line: bytes) -> None:
        update = get(params, "update", dict)
        variant = update.get("sessionUpdate")
        if variant in CALLS and self._terminals.spell_out(update):
            line = wire.encode(message)
        self._editor.outbox.put(line)
        if variant in CALLS:
            reports.observe(self._agent, self._agent.thread(session), session, update)
        elif variant in MODES:
            modes.observe(self._agent, self._agent.thread(session), update)

    def _serve(self, identifier: Id, method: str, params: Json) -> None:
        if method not in self._served and method != "session/request_permission":
            raise Fault(wire.METHOD_NOT_FOUND, f"Method not found: {method}")
        session = wire.need(params, "sessionId", str)
        errand = Errand(self._agent.thread(session), session)
        if method in self._served:
            self._agent.serve(identifier, errand, lambda: self._served[method](errand, params))
        else:
            self._terminals.spell_out(get(params, "toolCall", dict))
            permissions.request(self._agent, errand, identifier, params)

    def _forward(self, message: Json, line: bytes) -> None:
        agent, original = self._agent, message["id"]

        def back(response: Json, line: bytes) -> None:
            agent.forwarded.pop(original, None)
            agent.outbox.put(
                line if response["id"] == original else wire.encode({**response, "id": original})
            )

        identifier = agent.forwarded[original] = self._editor.expect(original, back)
        self._editor.outbox.put(
            line if identifier == original else wire.encode({**message, "id": identifier})
        )

    def _recall(self, params: Json, message: Json) -> None:
        wanted = params.get("requestId")
        if not isinstance(wanted, str | int):
            return
        if errand := self._agent.errands.get(wanted):
            errand.recall()
        elif (identifier := self._agent.forwarded.get(wanted)) is not None:
            self._editor.send({**message, "params": {**params, "requestId": identifier}})
