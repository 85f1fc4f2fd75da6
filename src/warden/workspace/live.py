"""The live workspace: edits land at once, through the view, and each original is kept for undo."""

import contextlib
import os

from warden import git
from warden.changes.layout import sessions_folder
from warden.changes.record import new_record
from warden.changes.recording.late_recorder import LateRecorder
from warden.consent.gate import WaivingGate
from warden.policy import action
from warden.sandbox.description import Mount
from warden.trust.versions import OwnVersions
from warden.workspace.git_commands import GitCommands
from warden.workspace.workspace import ChangedPaths, ContractVerdict, Site, Workspace, serve_view
from warden.workspace.worktrees import Worktrees


class Live(Workspace):
    def __init__(self, site: Site, cleanup: contextlib.ExitStack) -> None:
        assert site.mounting
        plan, gate, options = site.project.plan, site.project.gate, site.project.plan.options
        self._exit_code: int | None = None
        own = OwnVersions(plan.project, plan.repository)
        if plan.repository and not own.is_recorded and _is_untouched(plan.repository):
            own.record_branches()
        self._git_commands = GitCommands(site.project, own, lambda change: view_gate.decide(change))
        cleanup.callback(self._git_commands.close)
        waivers = (self._git_commands.waive, *site.waivers)
        view_gate: action.Gate = WaivingGate(gate, waivers)
        self._surroundings: tuple[str, ...] = ()
        if plan.repository and not plan.policies.closed:
            view_gate, self._surroundings = (
                Worktrees(gate, plan.repository, waivers),
                plan.layout.surroundings,
            )
        recorder = None
        if not options.transient:
            record = new_record(
                site.session_id,
                plan.project,
                "live",
                options.command,
                options.policy or "",
                plan.profile.name,
            )
            recorder = LateRecorder(record, gate)
            cleanup.callback(lambda: recorder.close(self._exit_code))
        changed = ChangedPaths()
        view = serve_view(
            site,
            cleanup,
            gate=view_gate,
            changed=changed,
            undo_recorder=recorder.loaded if recorder else None,
            frozen=(),
            pinned=self._surroundings,
            guards=(self._git_commands,),
        )
        self._recorder = recorder
        super().__init__(site, view, site.mounting.mountpoint, changed)

    def mounts(self) -> list[Mount]:
        return self._offered(self._surroundings)

    def note_prompt(self) -> None:
        if self._recorder:
            self._recorder.note_prompt()

    def wind_up(self) -> None:
        self._git_commands.close()

    def conclude(self, exit_code: int | None, verdict: ContractVerdict | None) -> int:
        self._exit_code = exit_code
        return exit_code or 0


def _is_untouched(repository: git.Repository) -> bool:
    """Whether no session has ever changed a file in one of its checkouts, or in a project around one."""
    for folder in filter(None, {repository.top, repository.main, *git.worktrees(repository).values()}):
        while folder != os.path.dirname(folder):
            if os.path.exists(sessions_folder(folder)):
                return False
            folder = os.path.dirname(folder)
    return True
