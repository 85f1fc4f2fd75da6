"""`warden acp`: a session for each workspace that the editor names."""

import contextlib
import json
import os
import signal
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from warden.acp import adapters, handshake, harnesses
from warden.acp.relay import Relay
from warden.acp.workplace import Process, Roots, Streams, Workplace
from warden.base import descriptors, folders
from warden.base.errors import WardenError
from warden.base.messages import say
from warden.brokers.mcp import Servers
from warden.config.project import current_folder, find_project
from warden.consent import answers, trust_offer
from warden.plan.options import Options
from warden.plan.plan import Plan, make_plan
from warden.policy.action import Action, Asker, Decision
from warden.sandbox.running import Running
from warden.session.session import open_session
from warden.trust import store
from warden.trust.folder import Off
from warden.workspace.project import GuardedProject

INTERPRETERS = ("python", "node", "tsx", "bun", "deno", "uv", "ruby", "java", "bash", "sh")


class Consents:
    """The writes that the user has agreed to in the editor, so that the view does not ask again."""

    def __init__(self) -> None:
        self._writes: list[tuple[str, bytes]] = []

    @contextlib.contextmanager
    def given(self, path: str, data: bytes) -> Iterator[None]:
        self._writes.append((path, data))
        try:
            yield
        finally:
            self._writes.remove((path, data))

    def waive(self, action: Action, question: Decision) -> Decision | None:
        if action.effect == "write":
            for path, data in list(self._writes):
                makes_its_folder = action.folder and all(folders.within(path, each) for each in action.paths)
                if makes_its_folder or (action.paths == (path,) and action.after in (None, data)):
                    return replace(question, verdict="allow", scope="person", hint="")
        return None


class RunningAgent:
    """A session with its agent running, as the relay sees it."""

    def __init__(
        self,
        project: GuardedProject,
        running: Running,
        *,
        staged: bool,
        servers: Servers,
        consents: Consents,
        note_prompt: Callable[[], None],
    ) -> None:
        self.project, self.staged = project.plan.project, staged
        harness = harnesses.for_command(project.plan.options.command)
        self.titles_are_commands = bool(harness and harness.titles_are_commands)
        self.gate = project.gate
        self.show = project.binaries.show
        self.note_prompt = note_prompt
        self.exit_code: int | None = None
        self._plan, self._trust, self._redactor = project.plan, project.trust, project.vault.redactor
        self._running, self._servers, self._consents = running, servers, consents
        self._off: list[Off] = []

    def consented(self, path: str, data: bytes) -> contextlib.AbstractContextManager[None]:
        return self._consents.given(path, data)

    def spawn(self, command: list[str], cwd: str, env: dict[str, str], *streams: int | None) -> Process:
        return self._running.spawn(command, cwd, self._running.sandbox.env | env, *streams)

    def server(self, entry: dict[str, Any]) -> Action:
        shown = {key: value for key, value in entry.items() if key not in ("name", "_meta", "serverId")}
        identity = json.dumps(shown, sort_keys=True, ensure_ascii=False)
        action = Action("acp", "execute", kind="mcp", tool=str(entry.get("name")), command=identity)
        # Nobody can be asked while a thread opens. So a name that the user put in mcp.allow stands for
        # the first server that the editor gives under it, and any other is asked about.
        decision = self.gate.decide(action)
        known = {key.targets[0] for key in answers.stored(self._plan.project) if key.topic == "mcp server"}
        if decision.verdict == "ask" and action.tool not in known:
            from warden.trust.memory_servers import skips_question

            if skips_question(action.tool, entry, self._plan.policies):
                self.gate.remember(action, "always")
        return action

    def lend(self, entry: dict[str, Any], masked: dict[str, Any]) -> dict[str, Any]:
        return self._servers.lend(entry, masked)

    def mask_variable(self, name: str, value: str) -> str:
        name, declared = name.lstrip("-").replace("-", "_"), self._plan.policies.merged.agent.redaction.env
        return self._redactor.mask_environment({name: value}, declared)[name]

    def withheld(self) -> tuple[list[str], bool]:
        self._off = trust_offer.relevant(self._trust, self._plan.profile, self._plan.options.policy)
        is_new = not self._wanted() - self._trust.digests <= self._trust.declined
        return list(trust_offer.lines(self._off, self.project)), is_new

    def trust(self, granted: bool) -> None:
        if granted:
            self._trust.grant(self._off)
        else:
            store.add(self._trust.folder, declined=self._wanted())

    def _wanted(self) -> set[str]:
        return {digest for off in self._off for digest in off.digests}

    def wait(self, timeout: float | None = None) -> int | None:
        self.exit_code = self._running.wait(timeout)
        return self.exit_code

    def kill(self) -> None:
        self._running.signal(signal.SIGKILL)


class Sessions:
    """Opens a session for the agent in any workspace, or in none."""

    def __init__(self, options: Options, workspace: str | None) -> None:
        harness = harnesses.for_command(options.command)
        self._name = harness.id if harness else os.path.basename(options.command[0])
        self._options, folder = _anchor(options, harness)
        self._workspace = workspace
        self.first: Roots = tuple(filter(None, [workspace or folder]))

    @contextlib.contextmanager
    def start(self, roots: Roots, streams: Streams, asker: Asker) -> Iterator[Workplace]:
        consents = Consents()
        with self._plan(roots) as plan, open_session(plan, asker, [consents.waive]) as session:
            sandbox = replace(session.describe(plan.options.command), resident=True)
            assert session.brokers.mcp
            with session.start(sandbox, *streams) as running:
                staged = session.mode.backend != "live"
                agent = RunningAgent(
                    session.project,
                    running,
                    staged=staged,
                    servers=session.brokers.mcp,
                    consents=consents,
                    note_prompt=session.workspace.note_prompt,
                )
                yield agent
            session.finish(agent.exit_code)

    def log_in(self) -> int:
        with self._plan(self.first) as plan, open_session(plan) as session:
            sandbox = session.describe(plan.options.command)
            sandbox.env |= _login_variables()
            return session.finish(session.attend(sandbox))

    @contextlib.contextmanager
    def _plan(self, roots: Roots) -> Iterator[Plan]:
        """With no workspace, the project is an empty folder that lasts as long as the block."""
        with contextlib.ExitStack() as stack:
            options = self._options
            if roots:
                more = (root for root in roots[1:] if root != self._workspace)
                options = replace(
                    options, cwd=roots[0], project=self._workspace, write=(*options.write, *more)
                )
            else:
                lobby = stack.enter_context(_lobby())
                options = replace(options, cwd=lobby, project=lobby, write=(), transient=True)
            plan = make_plan(options)
            if not roots and plan.policies.merged.filesystem.write:  # Its changes there must be undoable.
                plan = replace(plan, options=replace(options, transient=False))
            if plan.options.transient:
                stack.callback(_remove, folders.project_state(lobby))
            if roots and not folders.within(roots[0], plan.project):
                workspace = folders.tilde(plan.project)
                raise WardenError(f"the policy's agent.workspace is {workspace}", "open that folder instead")
            if not plan.policies.admits(self._name):
                hint = "`warden policy show` says where that is set"
                raise WardenError(f"{self._name} is not in harnesses.admit", hint)
            yield plan


def serve(options: Options, workspace: str | None, invocation: list[str] | None) -> int:
    sessions = Sessions(options, workspace)
    if handshake.LOGIN in os.environ:
        return sessions.log_in()
    if os.isatty(0):
        say("the input is a terminal, not an editor, so the agent runs by itself, as for a login")
        return sessions.log_in()
    descriptors.reserve()  # Before the relay has threads.
    output = os.dup(1)
    os.dup2(2, 1)  # From here on, nothing but the relay can write to the editor.
    return Relay(sessions.start, output, workspace, invocation).run(0, sessions.first)


def _anchor(options: Options, harness: harnesses.Harness | None) -> tuple[Options, str | None]:
    """Make the command mean the same in any workspace. Gives this folder too, if the agent's code is here."""
    command = list(options.command)
    if harness and command[0] == harness.command[0]:
        command[0] = adapters.executable(harness) or command[0]
    script = _script(command)
    code = [0] * ("/" in command[0]) + script
    for index in code:
        command[index] = os.path.abspath(command[index])
    here = current_folder()
    project = find_project(here)
    is_here = not harness and any(folders.within(os.path.realpath(command[i]), project) for i in code)
    read = (*options.read, *(os.path.realpath(command[index]) for index in script))
    profile = options.profile or (harness and harness.profile)
    options = replace(options, command=command, profile=profile, read=read, editor=True)
    return options, here if is_here and not folders.within(folders.home(), project) else None


def _script(command: list[str]) -> list[int]:
    """The place of an interpreter's script. No later word counts: for a login, the agent chooses those."""
    if os.path.basename(command[0]).rstrip("0123456789.") in INTERPRETERS:
        for index, word in enumerate(command[1:], 1):
            if word.startswith(("-m", "-c", "-e", "--eval")):
                break
            if word != "run" and not word.startswith("-"):
                return [index] if os.path.isfile(word) else []
    return []


@contextlib.contextmanager
def _lobby() -> Iterator[str]:
    """An empty project, for an agent that has no workspace yet."""
    path = f"{os.path.realpath(os.environ.get('TMPDIR') or '/tmp')}/warden-lobby-{os.urandom(8).hex()}"
    os.mkdir(path, 0o700)
    try:
        yield path
    finally:
        _remove(path)


def _remove(folder: str) -> None:
    from warden.changes.tree import remove_tree

    remove_tree(folder)


def _login_variables() -> dict[str, str]:
    try:
        return {
            str(name): str(value) for name, value in json.loads(os.environ.get(handshake.LOGIN, "{}")).items()
        }
    except (ValueError, AttributeError):
        raise WardenError(f"{handshake.LOGIN} is not a JSON object", "unset it") from None
