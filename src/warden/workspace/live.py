"""The live workspace: edits land at once, through the view, and each original is kept for undo."""

import contextlib
from typing import TYPE_CHECKING

from warden.changes.undo_recorder import Keeper
from warden.consent.gate import WaivingGate
from warden.policy import action
from warden.sandbox.description import Mount
from warden.workspace.workspace import ChangedPaths, ContractVerdict, Site, Workspace, serve_view
from warden.workspace.worktrees import Worktrees

if TYPE_CHECKING:
    from warden.workspace.branch_switch import BranchSwitches


class Live(Workspace):
    def __init__(self, site: Site, cleanup: contextlib.ExitStack) -> None:
        assert site.mounting
        plan, gate, options = site.project.plan, site.project.gate, site.project.plan.options
        self._exit_code: int | None = None
        self._switches: BranchSwitches | None = None
        waivers = site.waivers
        if plan.repository and site.project.trust.digests:
            from warden.workspace import branch_switch

            self._switches = branch_switch.BranchSwitches(gate, plan.repository, self._real_path)
            cleanup.callback(self._switches.close)
            waivers = (self._switches.waive, *waivers)
        view_gate: action.Gate = WaivingGate(gate, waivers)
        self._surroundings: tuple[str, ...] = ()
        if plan.repository and not plan.policies.closed:
            view_gate, self._surroundings = (
                Worktrees(gate, plan.repository, waivers),
                plan.layout.surroundings,
            )
        recorder = None
        if not options.transient:
            recorder = Keeper(
                plan.project,
                site.session_id,
                options.command,
                gate.note,
                options.policy or "",
                plan.profile.name,
            )
            cleanup.callback(lambda: recorder.close(self._exit_code))
        changed = ChangedPaths()
        view = serve_view(
            site,
            cleanup,
            gate=view_gate,
            changed=changed,
            undo_recorder=recorder,
            frozen=(),
            pinned=self._surroundings,
        )
        super().__init__(site, view, site.mounting.mountpoint, changed)

    def mounts(self) -> list[Mount]:
        return self._offered(self._surroundings)

    def wind_up(self) -> None:
        if self._switches:
            self._switches.close()

    def conclude(self, exit_code: int | None, verdict: ContractVerdict | None) -> int:
        self._exit_code = exit_code
        return exit_code or 0

    def _real_path(self, path: str) -> str:
        assert self.view
        return self.view.real_path(path)
