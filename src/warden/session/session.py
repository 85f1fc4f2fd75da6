"""One guarded run: the workspace, the proxy and the brokers around one gate, and sandboxes behind them."""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence

from warden.base import descriptors, folders, locks
from warden.base.messages import say
from warden.base.runtime_folder import Scratch
from warden.brokers import credentials
from warden.brokers.network import Network
from warden.brokers.setup import Brokers
from warden.changes.layout import running_folder
from warden.changes.recovery import recover
from warden.consent import trust_offer
from warden.consent.prompts import Prompts
from warden.fuse import mount
from warden.git.parameters import as_variable
from warden.plan.options import Options
from warden.plan.plan import Plan, locate, make_plan
from warden.policy.action import Asker, Waiver
from warden.proxy.proxy import Services
from warden.sandbox import running
from warden.sandbox.description import UNDER_POLICY, Mount, Sandbox
from warden.secrets import notice
from warden.session import summary, warmup
from warden.session.guards import build_guards, new_session_id
from warden.workspace import choice
from warden.workspace.workspace import ContractVerdict, Site


def plan_with_trust(options: Options) -> Plan:
    """The plan for a run that the user starts. At a terminal they are first asked to trust a new folder."""
    if os.isatty(0) and os.isatty(2):
        profile, project, cwd = locate(options)
        trust_offer.offer(project, cwd, profile, options.policy)
    return make_plan(options)


@contextlib.contextmanager
def open_session(
    plan: Plan, asker: Asker | None = None, waivers: Sequence[Waiver] = ()
) -> Iterator["Session"]:
    """Questions go to `asker`, or else to the terminal. `waivers` may settle the view's questions unasked."""
    with contextlib.ExitStack() as cleanup:
        yield Session(plan, asker, tuple(waivers), cleanup)


class Session:
    """Each part is built once, from those before it, and `cleanup` takes them down in the reverse order."""

    def __init__(
        self, plan: Plan, asker: Asker | None, waivers: tuple[Waiver, ...], cleanup: contextlib.ExitStack
    ) -> None:
        self.plan, self.id = plan, new_session_id()
        self.exit_code: int | None = None
        self._sandboxes: list[running.Running] = []
        self._cleanup = cleanup
        descriptors.reserve()  # Before the first thread starts.
        prompts = Prompts(self.id, project=plan.project)
        guards = build_guards(plan, self.id, asker or prompts)
        gate, redactor, self._report = guards.gate, guards.redactor, guards.report
        recover(plan.project, followed=True)
        cleanup.callback(os.close, locks.acquire(folders.private(running_folder(plan.project)), shared=True))
        self.mode = mode = choice.choose(plan)

        scratch = cleanup.enter_context(contextlib.closing(Scratch()))
        self.folder = scratch.folder  # Private to the session, and removed with it.
        mounting = None
        if mount.available():
            mounting = cleanup.enter_context(contextlib.closing(mount.Mounting(scratch.mountpoint)))

        cleanup.callback(guards.audit.close)
        cleanup.callback(guards.origins.close)
        guards.audit.record(
            "session",
            phase="start",
            command=plan.options.command,
            project=plan.project,
            program=plan.context.program,
            mode=mode.backend,
        )
        cleanup.callback(lambda: guards.audit.record("session", phase="end", exit_code=self.exit_code))
        notice.write(folders.private(f"{self.folder}/notice/.warden"), redactor, guards.env, gate.is_visible)
        summary.introduce(plan, redactor)
        withheld = trust_offer.relevant(guards.trust.trust, plan.profile, plan.options.policy)
        guards.trust.announce(withheld, aloud=not plan.options.transient)

        proxy = credentials.make_proxy(
            plan.profile, plan.policies.merged, plan.endpoints, plan.layout.environ, gate, redactor
        )
        self._network = cleanup.enter_context(contextlib.closing(Network(plan.endpoints, proxy)))
        self.brokers = Brokers(
            plan,
            gate=gate,
            trust=guards.trust.trust,
            redactor=redactor,
            network=self._network,
            env=guards.env,
            folder=self.folder,
            view_root=scratch.mountpoint if mounting else None,
        )
        plan.layout.seed(self.brokers.env, self.brokers.adapt)

        self.project = guards.project(self.brokers.filters)
        site = Site(
            project=self.project,
            session_id=self.id,
            folder=self.folder,
            mounting=mounting,
            work_trees=guards.work_trees,
            waivers=waivers,
        )
        self.workspace = choice.open_workspace(site, mode, cleanup)
        cleanup.callback(prompts.close)  # A request that waits for an answer would hold up the view's end.
        cleanup.callback(self.brokers.close)
        self._provision = provision = self.brokers.provide(
            mounts=self.workspace.mounts(),
            mirror=self.workspace.mirror,
            refresh=self.workspace.refresh,
            note_prompt=self.workspace.note_prompt,
        )
        self._services = Services(
            handlers=provision.handlers,
            channel=self.brokers.channel,
            waivers=provision.waivers,
            on_first_connection=provision.on_first_connection,
        )

    def describe(self, command: list[str], workspace: Sequence[Mount] = ()) -> Sandbox:
        """A sandbox for the command. `workspace` takes the place of the workspace's usual mounts."""
        options, provision = self.plan.options, self._provision
        mounts = [*(workspace or self.workspace.mounts()), *provision.mounts]
        if options.policy:
            mounts.append(Mount("link", os.path.abspath(options.policy), UNDER_POLICY))
        given = {**self.brokers.env, **provision.env}
        env = {name: value for name, value in given.items() if value is not None}
        env |= as_variable((*self.workspace.git_settings, *provision.git_settings), env)
        return Sandbox(
            command, self.plan.cwd, env, mounts, self._network.ports, self._network.needs_resident_sandbox
        )

    def start(self, sandbox: Sandbox, stdin: int = 0, stdout: int = 1, stderr: int = 2) -> running.Running:
        plan = self.plan
        if sys.platform == "darwin":
            from warden.sandbox.seatbelt import Running

            denied = [plan.home, plan.project, *plan.context.git_folders, *plan.context.own_data]
            started = Running(sandbox, (stdin, stdout, stderr), denied, self.folder)
        else:
            started = running.prepare(sandbox, stdin, stdout, stderr)
            if self.workspace.view:
                self.workspace.view.add_overlays(started.forget_names)
        try:
            if view := self.workspace.view:
                started.await_launch()
                view.expect(mount.source for mount in sandbox.mounts)
            self._network.serve(started, self._services)
            started.release()
        except BaseException:
            started.close()
            raise
        self._sandboxes.append(started)
        self._cleanup.callback(warmup.learn_soon(self.project.vault.redactor).cancel)
        limit = descriptors.raise_limit()
        if view:
            view.keep_open(limit // 4)
            if plan.profile.hosts:
                warmup.begin(self.project.vault.redactor, self._network)
        return started

    def attend(self, sandbox: Sandbox | None = None) -> int:
        """Run a sandbox on Warden's own streams, to its end. By default it runs the plan's command."""
        with self.start(sandbox or self.describe(self.plan.options.command)) as started:
            self.exit_code = started.attend()
        self.workspace.wait_for_writes()
        return self.exit_code

    def finish(self, exit_code: int | None, verdict: ContractVerdict | None = None) -> int:
        """Print the summary, and land or keep the work. Returns Warden's exit code."""
        self.exit_code = exit_code
        self.workspace.wind_up()
        left = self.workspace.left_with_placeholders()
        for message, hint in summary.summarise(
            self.plan, self.project.vault, self._report.summary(), left, exit_code
        ):
            say(message, hint)
        summary.name_lost_work([path for each in self._sandboxes for path in each.lost_work])
        return self.workspace.conclude(exit_code, verdict)


def run(options: Options) -> int:
    """`warden PROGRAM`."""
    with open_session(plan_with_trust(options)) as session:
        return session.finish(session.attend())
