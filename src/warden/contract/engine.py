"""Runs a contract's checks in the order that they depend on one another."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from warden.base.errors import WardenError
from warden.contract.context import Context, Site, Workshop
from warden.contract.model import Check, Contract, Outcome, Result, Verdict, clip
from warden.contract.registry import type_of

if TYPE_CHECKING:
    from queue import SimpleQueue

MOST_EVIDENCE = 6000
SAME = "same"  # In place of a remembered run, when the tree is as it was at the start.
WITHHELD = "held out: the evidence is not shown"


class Start(Struct, frozen=True):
    """What each check remembered of the tree before the work, by the check's name."""

    since: str = ""
    values: dict[str, Any] = {}


def prerequisites(checks: Sequence[Check]) -> dict[str, set[str]]:
    """The checks that each must wait for.

    A command may change the tree, so unless it `needs` something else, it waits for all that is
    written before it, and all that is written after it waits for it.
    """
    waits: dict[str, set[str]] = {}
    for number, check in enumerate(checks):
        earlier = [other for other in checks[:number] if check.held_out or not other.held_out]
        implied = [other.name for other in earlier if "command" in (check.type, other.type)]
        direct = implied if check.needs is None else check.needs
        waits[check.name] = set(direct).union(*(waits[name] for name in direct))
    return waits


def remember(contract: Contract, site: Site, since: str, *, code: bool = True) -> Start:
    """Let each check look at the tree before the work. With `code`, also those that must run it."""
    types = {check.name: type_of(check) for check in contract.checks}
    wanted = {
        name for name, kind in types.items() if kind.remember and (code or name not in runners(contract))
    }
    waits = prerequisites(contract.checks)
    builders = {
        name for runner in wanted & runners(contract) for name in waits[runner] if types[name].runs_code
    }

    def look(check: Check, context: Context) -> Any:
        kind = types[check.name]
        if kind.remember is None:
            return kind.function(check, context)
        return kind.remember(check, replace(context, tree=site.tree))

    chosen = [check for check in contract.checks if check.name in wanted | builders]
    done = _Run(contract, site, Start(since), look, builders | (wanted & runners(contract))).all(chosen)
    return Start(since, {name: done[name][0] for name in wanted})


def runners(contract: Contract) -> set[str]:
    """The checks that run code to learn how things stood at the start."""
    return {check.name for check in contract.checks if check.type == "tests"}


def judge(
    contract: Contract, site: Site, start: Start, *, show_held_out: bool = False, for_agent: bool = False
) -> Verdict:
    """With `for_agent`, patterns are also tried on the masked text: else each tells a bit of a secret."""
    told: dict[str, Outcome] = {}

    def decide(check: Check, context: Context) -> Outcome:
        if isinstance(context.start, Outcome):  # Remembering failed.
            return Outcome("error", f"at {start.since}: {context.start.evidence}")
        function = type_of(check).function
        if for_agent and site.sandboxed and check.type in ("regex_present", "regex_absent"):
            try:
                told[check.name] = _outcome(function(check, replace(context, as_shown=True)))
            except WardenError as error:
                told[check.name] = Outcome("error", error.message)
        return _outcome(function(check, context))

    coded = {check.name for check in contract.checks if type_of(check).runs_code}
    done = _Run(contract, site, start, decide, coded).all(contract.checks)
    results = []
    for check in contract.checks:
        outcome, seconds = done[check.name]
        evidence = WITHHELD if check.held_out and not show_held_out else clip(outcome.evidence, MOST_EVIDENCE)
        about = check.name, check.type, check.required, check.held_out
        results.append(Result(*about, outcome.status, evidence, round(seconds, 3), told.get(check.name)))
    return Verdict(contract.name, contract.digest, tuple(results))


def _outcome(returned: object) -> Outcome:
    """Only a plain True passes: a forgotten `return`, or an error's text, must not."""
    match returned:
        case Outcome():
            return returned
        case bool(passed) | (bool(passed), _):
            return Outcome("pass" if passed else "fail", "" if returned is passed else str(returned[1]))  # type: ignore[index]
    return Outcome(
        "error", f"the check returned {type(returned).__name__}, not True, False or (bool, evidence)"
    )


class _Run:
    """One pass over one site, on one workshop."""

    def __init__(
        self,
        contract: Contract,
        site: Site,
        start: Start,
        act: Callable[[Check, Context], Any],
        coded: set[str],
    ) -> None:
        self.site, self.start, self.act, self.coded = site, start, act, coded
        self.waits = prerequisites(contract.checks)
        self.done: dict[str, tuple[Any, float]] = {}
        self.cleanup = ExitStack()
        self.opened: Workshop | WardenError | None = None

    def all(self, checks: Sequence[Check]) -> dict[str, tuple[Any, float]]:
        # Held-out checks come last. Else the code could save their inputs, and print them in a visible check.
        held_out = [check for check in checks if check.held_out]
        with self.cleanup:
            self._stage([check for check in checks if not check.held_out])
            if any(check.name in self.coded for check in held_out):
                self._open(self.site.hidden)
            self._stage(held_out)
        return self.done

    def workshop(self) -> Workshop:
        self._open({})
        if isinstance(self.opened, WardenError):
            raise self.opened
        assert self.opened
        return self.opened

    def _open(self, hidden: Mapping[str, bytes]) -> None:
        """A failure is kept, for each check that needs the workshop to report."""
        try:
            self.opened = self.opened or self.cleanup.enter_context(self.site.workshop())
            if hidden and not isinstance(self.opened, WardenError):
                self.opened.place(
                    {path: (self.site.mask(path, data), 0o755) for path, data in hidden.items()}
                )
        except WardenError as error:
            self.opened = error

    def _stage(self, checks: list[Check]) -> None:
        waiting, running = list(checks), 0
        finished: SimpleQueue[None] | None = None
        names = {check.name for check in checks}
        most = max(4, os.cpu_count() or 1)
        while waiting or running:
            ready = (
                check
                for check in waiting
                if all(name in self.done for name in self.waits[check.name] & names)
            )
            check = next(ready, None) if running < most else None
            if check is None:
                assert finished
                finished.get()
                running -= 1
                continue
            waiting.remove(check)
            if check.name in self.coded:
                self._open({})
            if type_of(check).slow:
                finished = self._beside(check, finished)
                running += 1
            else:
                self._one(check)

    def _beside(self, check: Check, finished: "SimpleQueue[None] | None") -> "SimpleQueue[None]":
        import queue
        import threading

        signals = finished or queue.SimpleQueue()

        def work() -> None:
            self._one(check)
            signals.put(None)

        threading.Thread(target=work, daemon=True).start()
        return signals

    def _one(self, check: Check) -> None:
        began = time.monotonic()
        try:
            if check.name in self.coded:
                self.workshop()
            built = self.waits[check.name] & self.coded & self.done.keys()
            tree = self.workshop().tree() if built else self.site.tree
            value = self.act(
                check,
                Context(
                    self.site,
                    tree,
                    self.workshop,
                    self.start.values.get(check.name),
                    self.start.since,
                    check.held_out,
                ),
            )
        except WardenError as error:
            value = Outcome("error", f"{error.message}\n{error.hint}".strip())
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A type from outside may raise anything, SystemExit included.
            value = Outcome("error", f"{type(error).__name__}: {error}")
        self.done[check.name] = value, time.monotonic() - began
