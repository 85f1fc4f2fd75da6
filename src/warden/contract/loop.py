"""The governed loop: run the agent, judge the work, and tell it what failed."""

import time
from collections.abc import Callable
from typing import Any, Literal, Protocol

from msgspec import Struct

from warden.base.messages import say
from warden.contract import report
from warden.contract.agent import Reply
from warden.contract.model import Contract, Verdict, clip, count

Reason = Literal["accepted", "max_iters", "max_cost", "max_time", "no_progress", "cannot_be_done"]

RUN_VERSION = 1


class Budget(Struct, frozen=True):
    rounds: int = 3
    dollars: float | None = None
    seconds: float | None = None


class Work(Protocol):
    def attempt(self, prompt: str, seconds: float | None) -> Reply: ...

    def judge(self) -> Verdict: ...

    def so_far(self) -> tuple[bytes, str]:
        """A digest of the tree, and a masked diff from the start."""


class Round(Struct, frozen=True):
    reply: Reply
    verdict: Verdict


class Run(Struct, frozen=True):
    reason: Reason
    why: str
    rounds: list[Round]

    @property
    def verdict(self) -> Verdict:
        return self.rounds[-1].verdict

    def to_dict(self) -> dict[str, Any]:
        rounds = [
            {
                "result": clip(each.reply.text, 20_000),
                "error": each.reply.error or None,
                "cost_usd": each.reply.cost,
                "verdict": each.verdict.to_dict(),
            }
            for each in self.rounds
        ]
        about = {"accepted": self.verdict.accepted, "stop_reason": self.reason, "detail": self.why}
        return {"version": RUN_VERSION, **about, "cost_usd": _cost(self.rounds), "rounds": rounds}


def govern(task: str, contract: Contract, work: Work, budget: Budget, scrub: Callable[[str], str]) -> Run:
    deadline = time.monotonic() + budget.seconds if budget.seconds else None
    rounds: list[Round] = []
    seen: set[object] = set()
    prompt = report.prompt(task, contract)
    while True:
        say(f"round {len(rounds) + 1} of {budget.rounds}: the agent is working")
        reply = work.attempt(scrub(prompt), deadline and max(0, deadline - time.monotonic()))
        cost = "" if reply.cost is None else f" (${reply.cost:.4f})"
        ending, _, details = (reply.error or "ended").partition("\n")
        say(f"the agent {ending}{cost}", clip(reply.text.strip(), 2000), clip(details, 1000))
        digest, diff = work.so_far()
        rounds.append(Round(reply, verdict := work.judge()))
        state = digest, tuple(result.status for result in verdict.results)
        late = deadline is not None and time.monotonic() >= deadline
        if stop := _stop(rounds, budget, late, stuck=state in seen):
            if verdict.accepted and not diff:
                say(
                    "the agent changed no file, so the contract held already",
                    "add a check that the task must mend",
                )
            return Run(*stop, rounds)
        say(
            report.summary(verdict),
            *(f"{each.status}: {each.name}" for each in verdict.results if not each.passed),
        )
        seen.add(state)
        prompt = report.prompt(task, contract, verdict, diff)


def _cost(rounds: list[Round]) -> float | None:
    known = [each.reply.cost for each in rounds if each.reply.cost is not None]
    return round(sum(known), 6) if known else None


def _stop(rounds: list[Round], budget: Budget, late: bool, stuck: bool) -> tuple[Reason, str] | None:
    last, spent = rounds[-1], _cost(rounds) or 0
    if last.verdict.accepted:
        return "accepted", f"the contract passed in round {len(rounds)}"
    if (reason := last.reply.gives_up) is not None:
        return "cannot_be_done", f"the agent says that it cannot be done: {clip(reason, 500)}"
    if budget.dollars is not None and last.reply.cost is None:
        return "max_cost", "the agent did not report its cost, so the budget cannot be kept"
    if budget.dollars is not None and spent >= budget.dollars:
        return "max_cost", f"${spent:.2f} was spent, of ${budget.dollars:.2f}"
    if late:
        return "max_time", f"the {budget.seconds:g} s are over"
    if len(rounds) >= budget.rounds:
        return "max_iters", f"the contract did not pass in {count(len(rounds), 'round')}"
    if stuck:
        return "no_progress", "the work and the verdict are as they were in an earlier round"
    return None
