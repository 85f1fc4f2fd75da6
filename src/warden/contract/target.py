"""Judging a folder by a contract: where its checks run, and what they compare with."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from msgspec.structs import replace

from warden.base.errors import WardenError
from warden.contract import engine
from warden.contract.context import Site, Workshop
from warden.contract.engine import Start
from warden.contract.model import Contract, ContractError, Verdict, listed
from warden.contract.registry import type_of
from warden.contract.tree import Folders

if TYPE_CHECKING:
    from warden.contract.commit import Commit
    from warden.plan.options import Options
    from warden.plan.plan import Plan
    from warden.session.session import Session
    from warden.workspace.project import GuardedProject
    from warden.workspace.workspace import ContractVerdict


def evaluate(
    contract: Contract,
    workdir: str | os.PathLike[str] = ".",
    *,
    sandbox: bool = True,
    since: str | None = None,
    show_held_out: bool = False,
) -> Verdict:
    """Run the checks on `workdir`. Those that look for change compare with the git ref `since`, or HEAD."""
    place = Place(contract, checked_folder(workdir), sandbox)
    return engine.judge(contract, place.site(), place.start_at(since), show_held_out=show_held_out)


def checked_folder(path: str | os.PathLike[str]) -> str:
    if not os.path.isdir(path):
        raise ContractError(f"{os.fspath(path)} is not a folder")
    return os.path.realpath(path)


class Place:
    """The real folder, and the means to check it."""

    def __init__(
        self, contract: Contract, workdir: str, sandbox: bool, options: "Options | None" = None
    ) -> None:
        self.contract, self.workdir, self._sandbox, self._given = contract, workdir, sandbox, options
        self._guarded: GuardedProject | None = None
        tree, patterns = (
            Folders([workdir]),
            [name for check in contract.checks for name in listed(check.hide)],
        )
        if unmatched := [pattern for pattern in patterns if not tree.glob(pattern)]:
            raise ContractError(f"`hide`: nothing matches {unmatched[0]} in {workdir}")
        self._absent = tree.glob(patterns)
        self._hidden = {
            path: tree.content(path) for path in tree.beneath(patterns) if tree.kind(path) == "file"
        }

    @property
    def sandbox(self) -> bool:
        from warden.sandbox.description import is_inside

        return self._sandbox and not is_inside()

    def guarding(self, options: "Options") -> "Options":
        """With the contract frozen, and all that is held out hidden."""
        contract = self.contract
        shown = {contract.path: contract.shown} if contract.path else {}
        absent = tuple(os.path.join(self.workdir, path) for path in self._absent)
        return replace(options, shown=options.shown | shown, absent=options.absent + absent)

    def _options(self) -> "Options":
        """For the checks' own session. It has the agent's grants, but not its profile or its key."""
        from warden.plan.options import Options

        given = self._given or Options()
        return self.guarding(replace(given, command=["sh"], profile=None, publish=(), cwd=self.workdir))

    def site(self) -> Site:
        contract, tree, shown = self.contract, Folders([self.workdir]), {}
        if contract.path.startswith(self.workdir + os.sep):
            shown[contract.path[len(self.workdir) + 1 :].replace(os.sep, "/")] = contract.shown
        return Site(
            self.workdir,
            tree,
            self._workshop,
            self.mask,
            self._hidden,
            self._sandbox,
            tuple(self._absent),
            shown,
        )

    def mask(self, path: str, data: bytes) -> bytes:
        from warden.sandbox.description import is_inside

        if is_inside():  # The view has masked it.
            return data
        from warden.contract.check_sandbox import masked
        from warden.plan.plan import make_plan
        from warden.session.guards import open_project

        if self._guarded is None:
            self._guarded = open_project(make_plan(replace(self._options(), shown={}, absent=())))
        return masked(self._guarded, os.path.join(self.workdir, path), data)

    def _workshop(self, commit: "Commit | None" = None) -> AbstractContextManager[Workshop]:
        if self.sandbox:
            from warden.contract import check_sandbox

            return check_sandbox.fresh(self._options(), self.workdir, commit)
        from warden.contract import unguarded

        return unguarded.at_commit(commit) if commit else unguarded.in_place(self.workdir)

    def start_now(self) -> Start:
        return engine.remember(self.contract, self.site(), "the start")

    def start_at(self, ref: str | None) -> Start:
        contract = self.contract
        if ref is None and not any(type_of(check).remember for check in contract.checks):
            return Start()
        from warden.contract.commit import Commit, NoCommit

        try:
            commit = Commit(self.workdir, ref or "HEAD")
        except WardenError as error:
            if ref is None and isinstance(error, NoCommit):
                return Start()
            raise ContractError(error.message, error.hint) from None
        site = replace(self.site(), tree=commit, workshop=lambda: self._workshop(commit))
        runners = engine.runners(contract)
        differs = bool(runners and commit.differences())
        start = engine.remember(contract, site, commit.ref, code=differs)
        return start if differs else Start(start.since, start.values | dict.fromkeys(runners, engine.SAME))


def for_review(verdict: Verdict) -> "ContractVerdict":
    from warden.contract import report
    from warden.workspace.workspace import ContractVerdict

    return ContractVerdict(verdict.accepted, report.lines(verdict))


def staged_judge(contract_file: str, plan: "Plan") -> "tuple[Plan, Callable[[Session], ContractVerdict]]":
    """The plan with the contract out of the agent's reach, and what judges a staged session of that plan."""
    from warden.contract import check_sandbox
    from warden.contract.load import load_contract
    from warden.plan.plan import make_plan

    contract = load_contract(contract_file)
    place = Place(contract, plan.cwd, True, plan.options)
    start = place.start_now()

    def judge(session: "Session") -> "ContractVerdict":
        return for_review(engine.judge(contract, check_sandbox.staged_site(session, place.site()), start))

    return make_plan(place.guarding(plan.options)), judge
