"""`fs/read_text_file` and `fs/write_text_file`."""

import contextlib
import errno
import io
import os
import sys
from collections.abc import Iterator
from itertools import islice

from warden.acp import buffers, clerk, verdicts, wire
from warden.acp.agent import Agent, as_fault
from warden.acp.calls import resolve
from warden.acp.editor import text_content
from warden.acp.threads import Errand
from warden.acp.wire import Fault, Json
from warden.base.folders import within
from warden.base.messages import printable
from warden.policy.action import Action, Effect

MAX_DIFF = 1 << 20


class Files:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._idle: list[tuple[io.BufferedWriter, io.BufferedReader]] = []

    def read(self, errand: Errand, params: Json) -> Json:
        name = wire.absolute(params.get("path"), "path")
        first, limit = max(wire.count(params, "line") or 1, 1) - 1, wire.count(params, "limit")
        action = self._action("read", "read", name)
        with self._shown(errand, action, "Read") as call:
            verdicts.clear(self._agent, errand, action, call, {})
            path = action.paths[0]
            data = self._content(path, name)
            tops = (self._agent.workplace.project, *self._agent.roots)  # The outermost cannot be replaced.
            if root := min((top for top in tops if within(path, top)), key=len, default=None):
                edited = buffers.unsaved(self._agent, errand, path, root, data)
                data = data if edited is None else edited
            if data is None:
                raise _fault(errno.ENOENT, name)
            first = min(first, len(data))
            last = None if limit is None else first + min(limit, len(data))
            try:
                return {"content": b"".join(islice(io.BytesIO(data), first, last)).decode()}
            except UnicodeDecodeError:
                raise Fault(wire.INVALID_PARAMS, f"{name} is not UTF-8 text") from None

    def write(self, errand: Errand, params: Json) -> Json:
        name = wire.absolute(params.get("path"), "path")
        text = wire.need(params, "content", str)
        try:
            data = text.encode()
        except UnicodeEncodeError:
            raise Fault(wire.INVALID_PARAMS, "`content` holds half of a surrogate pair") from None
        action = self._action("write", "edit", name)
        path, thread = action.paths[0], errand.thread
        with self._shown(errand, action, "Write") as call:
            if self._agent.workplace.gate.decide(action).verdict != "deny":
                call["content"] = [self._diff(path, name, text)]
            own = (c for c in thread.unfinished() if c.judged and path in c.judged.paths)
            size = max(0, len(data) - sum(c.written for c in own))
            thread.totals["bytes_written"] += size
            try:
                totals = {"bytes_written": thread.totals["bytes_written"]}
                agreed = verdicts.clear(self._agent, errand, action, call, totals)
                agreed = agreed and call["content"][0]["type"] == "diff"
                with self._agent.workplace.consented(path, data) if agreed else contextlib.nullcontext():
                    self._transfer(path, name, data)
            except Fault:
                thread.totals["bytes_written"] -= size
                raise
        return {}

    def close(self) -> None:
        while self._idle:
            _dismiss(*self._idle.pop())

    def _action(self, effect: Effect, kind: str, name: str) -> Action:
        return Action("acp", effect, resolve(name, "/"), kind=kind, roots=self._agent.roots, served=True)

    @contextlib.contextmanager
    def _shown(self, errand: Errand, action: Action, verb: str) -> Iterator[Json]:
        path, editor = action.paths[-1], self._agent.editor
        root = self._agent.roots[0] if self._agent.roots else "/"
        title = printable(f"{verb} {os.path.relpath(path, root) if within(path, root) else path}")
        identifier = wire.own_id()
        call = {"toolCallId": identifier, "title": title, "kind": action.kind, "locations": [{"path": path}]}
        editor.update(errand.session, "tool_call", **call, status="in_progress")
        outcome: Json = {"status": "completed"}
        try:
            yield call
            if "content" in call:
                outcome["content"] = call["content"]
        except Exception as error:
            fault = as_fault(error)
            outcome = {"status": "failed", "content": [text_content(fault.message)]}
            raise fault from None
        finally:
            editor.update(errand.session, "tool_call_update", toolCallId=identifier, **outcome)

    def _diff(self, path: str, name: str, text: str) -> Json:
        old = self._content(path, name) if len(text) <= MAX_DIFF else None
        if max(len(text), len(old or b"")) > MAX_DIFF:
            return text_content(f"{len(text):,} characters: too large to show as a diff")
        old_text = None if old is None else old.decode(errors="replace")
        return {"type": "diff", "path": path, "oldText": old_text, "newText": text}

    def _content(self, path: str, name: str) -> bytes | None:
        try:
            return self._transfer(path, name)
        except Fault as fault:
            if fault.code != wire.NOT_FOUND:
                raise
            return None

    def _transfer(self, path: str, name: str, data: bytes | None = None) -> bytes:
        """Have a clerk read the file, or write `data`. Each waits on its own, since the view may ask."""
        try:
            requests, responses = self._idle.pop()
        except IndexError:
            requests, responses = self._hire()
        try:
            encoded = os.fsencode(path)
            requests.write(clerk.REQUEST.pack(data is not None, len(encoded), len(data or b"")) + encoded)
            requests.write(data or b"")
            requests.flush()
            header = responses.read(clerk.RESPONSE.size)
            code, length = clerk.RESPONSE.unpack(header) if len(header) == clerk.RESPONSE.size else (0, -1)
            if not 0 <= length <= clerk.MAX_FILE or len(content := responses.read(length)) != length:
                raise BrokenPipeError
        except OSError:
            _dismiss(requests, responses)
            raise Fault(wire.INTERNAL_ERROR, f"warden: its process for {name} was ended; try again") from None
        self._idle.append((requests, responses))
        if code:
            raise _fault(code, name)
        return content

    def _hire(self) -> tuple[io.BufferedWriter, io.BufferedReader]:
        (stdin, requests), (responses, stdout) = os.pipe(), os.pipe()
        ends = open(requests, "wb"), open(responses, "rb")  # noqa: SIM115
        try:
            self._agent.workplace.spawn([sys.executable, "-IS", clerk.__file__], "/", {}, stdin, stdout)
        finally:
            os.close(stdin)
            os.close(stdout)
        return ends


def _dismiss(requests: io.BufferedWriter, responses: io.BufferedReader) -> None:
    responses.close()
    with contextlib.suppress(OSError):
        requests.close()


def _fault(code: int, name: str) -> Fault:
    if code == errno.ENOENT:
        return Fault(
            wire.NOT_FOUND, f"No such file or directory: {name}"
        )  # Gemini CLI looks for these words.
    if code in (errno.EACCES, errno.EPERM, errno.EROFS):
        return Fault(wire.REFUSED, f"{os.strerror(code)}: {name} (`warden log` has the reason for a refusal)")
    if code == errno.EFBIG:
        return Fault(wire.REFUSED, f"{name} is over the limit of {clerk.MAX_FILE >> 20} MiB")
    return Fault(wire.INTERNAL_ERROR, f"{os.strerror(code)}: {name}")
