"""One guarded run: the view, the proxy and the sandbox, around one gate."""

import contextlib
import os
import sys
import time
from typing import TYPE_CHECKING, Self

from warden.audit.log import AuditLog
from warden.base import descriptors, folders
from warden.base.messages import say
from warden.base.runtime_folder import Scratch
from warden.brokers.tools import Tools
from warden.changes.undo_recorder import Keeper
from warden.consent import trust_offer
from warden.consent.gate import Gate
from warden.consent.prompts import Prompts
from warden.fuse import mount
from warden.fuse.routes import Route
from warden.plan.options import Options
from warden.policy.action import Action, Asker
from warden.sandbox import running
from warden.sandbox.description import STAGED, UNDER_POLICY, Mount, Sandbox
from warden.secrets import notice
from warden.session import warmup
from warden.session.setting import Setting
from warden.session.summary import introduce, summarise
from warden.workspace import repositories
from warden.workspace.login_guard import LoginGuard
from warden.workspace.worktrees import Worktrees

if TYPE_CHECKING:
    from warden.fuse.view import View


class Session(Setting):
    """Nothing is mounted or served until it is entered."""

    view: "View"
    folder: str  # Private to the session, and removed with it.
    mirror: str  # Where the real path P is found as `mirror + P`, masked.

    def __init__(self, options: Options, asker: Asker | None = None) -> None:
        super().__init__(options)
        self.id = time.strftime("%Y%m%d-%H%M%S-") + os.urandom(2).hex()
        self.cleanup = contextlib.ExitStack()
        self.exit_code: int | None = None
        self.audit = AuditLog(session=self.id, scrub=self.redactor.scrub)
        self._prompts = None if asker else Prompts(self.id, project=self.project)
        self.asker = asker or self._prompts
        self.gate = Gate(self.context, self.policies, self.asker, self.audit.record, options.debug)
        self.routes = list(self.plan.routes)
        self.pinned = list(self.plan.pinned)
        self.tools = Tools(self)
        self.changed: set[str] = set()
        self._most_changed = 1000
        self._around: tuple[str, ...] = ()

    def __enter__(self) -> Self:
        try:
            self._open()
        except BaseException:
            self.cleanup.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    def _open(self) -> None:
        options = self.options
        descriptors.reserve()
        scratch = Scratch()
        self.cleanup.callback(scratch.close)
        self.folder, self.mirror = scratch.folder, scratch.mountpoint
        mounting = (
            mount.Mounting(scratch.mountpoint) if options.backend != "copy" or mount.available() else None
        )
        self.cleanup.callback(self.audit.close)
        self.audit.record(
            "session",
            phase="start",
            command=options.command,
            project=self.project,
            program=self.context.program,
            mode=options.backend,
        )
        self.cleanup.callback(lambda: self.audit.record("session", phase="end", exit_code=self.exit_code))
        notice.write(
            folders.private(f"{self.folder}/notice/.warden"), self.redactor, self.env, self.is_visible
        )
        self.routes.append(Route(self.project, ".warden", f"{self.folder}/notice"))
        introduce(self)
        trust_offer.attach(self)
        self.tools.attach()
        self.plan.seed(self.env, self.tools.adapt)
        if mounting is not None:
            self._serve(mounting)
        if self._prompts is not None:
            self.cleanup.callback(self._prompts.close)
        self.cleanup.callback(self.network.close)
        self.network.open(self.gate)
        self.tools.open()

    def is_visible(self, path: str) -> bool:
        return self.gate.decide(Action("view", "read", (path,), look=True)).verdict == "allow"

    def _serve(self, mounting: mount.Mounting) -> None:
        from warden.fuse.view import View  # Only Linux can import it.

        gate: Gate | Worktrees = self.gate
        if self.repository and self.options.backend == "live" and not self.policies.closed:
            gate, self._around = Worktrees(self.gate, self.repository), self.plan.surroundings
        view = self.view = View(mounting, self.context, gate, self.vault)
        view.observers.append(self._note_change)
        for route in self.routes:
            view.add_route(route)
            view.pin(route.folder)
        for path in (*self.pinned, *self._around, *self._trees()):
            if not os.path.isfile(path):
                view.pin(path)
        view.frozen = self.plan.frozen
        options = self.options
        if options.backend != "live":
            view.frozen += (self.project, *self.git_folders)
            view.served = {}
        elif not options.transient:
            keeper = Keeper(
                self.project,
                self.id,
                options.command,
                self.gate.note,
                options.policy or "",
                self.profile.name,
            )
            view.keeper = keeper
            self.cleanup.callback(lambda: keeper.close(self.exit_code))
        view.guards.append(LoginGuard(self.plan.login))
        repositories.guard(self)
        view.start()
        self.cleanup.callback(view.close)

    def _note_change(self, path: str) -> None:
        self.changed.add(path)
        if len(self.changed) > self._most_changed:  # Most of a long session's files are temporary.
            self.changed = set(filter(os.path.lexists, self.changed))
            self._most_changed = 1000 + 4 * len(self.changed)

    def _trees(self) -> list[str]:
        """The project, and all else that is offered at its real path."""
        granted = self.policies.merged.filesystem
        trees = (*granted.read, *granted.write, *self.context.writable)
        outside = [tree for tree in trees if not folders.within(tree, self.project) and os.path.exists(tree)]
        return [*outside, self.project]

    def describe(self, command: list[str]) -> Sandbox:
        mounts = self.plan.mounts(self.mirror)
        # The view decides what may be written. Inside the home it is there already.
        apart = [
            tree for tree in self._trees() if tree == self.project or not folders.within(tree, self.home)
        ]
        mounts += [Mount("write", self.mirror + tree, tree) for tree in (*self._around, *apart)]
        mounts += [Mount("read", real, inside) for inside, real in self.network.files.items()]
        if self.policies.has_rules:
            from warden.brokers import tool_hook

            mounts += tool_hook.mounts(self)
        if self.options.backend != "live":
            mounts.append(Mount("file", "", STAGED))
        if self.options.policy:
            mounts.append(Mount("link", os.path.abspath(self.options.policy), UNDER_POLICY))
        resident = bool(self.policies.merged.network.publish)
        sandbox = Sandbox(command, self.cwd, dict(self.env), mounts, list(self.network.ports), resident)
        return self.tools.equip(sandbox)

    def start(self, sandbox: Sandbox, stdin: int = 0, stdout: int = 1, stderr: int = 2) -> running.Running:
        if sys.platform == "darwin":
            from warden.sandbox.seatbelt import Running

            denied = [self.home, self.project, *self.git_folders, *self.context.own_data]
            started = Running(sandbox, (stdin, stdout, stderr), denied, self.folder)
        else:
            started = running.prepare(sandbox, stdin, stdout, stderr)
        try:
            self.network.serve(started)
            started.release()
        except BaseException:
            started.close()
            raise
        limit = descriptors.raise_limit()
        if hasattr(self, "view"):
            self.view.keep_open(limit // 4)
        warmup.begin(self)
        return started

    def attend(self, sandbox: Sandbox) -> int:
        """Run a sandbox on Warden's own streams, to its end."""
        with self.start(sandbox) as started:
            self.exit_code = started.attend()
        if hasattr(self, "view"):
            self.view.settle()
        return self.exit_code

    def summarise(self) -> None:
        left = []
        if self.changed:
            from warden.secrets.leftovers import holding_placeholders

            trees = (self.project, *self.gate.context.writable, *self.policies.merged.filesystem.write)
            left = holding_placeholders(tuple(self.changed), trees)
        for message, hint in summarise(self, left):
            say(message, hint)

    def run(self) -> int:
        code = self.attend(self.describe(self.options.command))
        self.summarise()
        return code
