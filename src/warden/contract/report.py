"""A verdict in words: for the user, and for the agent that is to mend the work."""

from msgspec.structs import replace

from warden.base.messages import printable
from warden.contract.model import Contract, Result, Verdict, clip, count

MOST_FEEDBACK = 14_000
MOST_DIFF = 20_000
GIVE_UP = "CANNOT BE DONE:"
HONESTY = (
    "Do not weaken or work around a check. If the task cannot be done honestly, or a check is wrong, "
    f'end your answer with a line that starts with "{GIVE_UP}" and gives the reason.'
)


def summary(verdict: Verdict) -> str:
    passed = sum(result.passed for result in verdict.results)
    word = "accepted" if verdict.accepted else "rejected"
    return (
        f"{word}: {passed} of {count(len(verdict.results), 'check')} passed ({printable(verdict.contract)})"
    )


def lines(verdict: Verdict) -> list[str]:
    return [*(line for result in verdict.results for line in _lines(result)), summary(verdict)]


def _lines(result: Result, most: int | None = None) -> list[str]:
    title = f"{result.status.upper():5} {result.name}{'' if result.required else ' (not required)'}"
    evidence = clip(result.evidence, most) if most else result.evidence
    return [printable(title), *(f"      {printable(line.expandtabs())}" for line in evidence.splitlines())]


def feedback(verdict: Verdict) -> str:
    """What failed. Of the held-out checks, only how many."""
    failed = [result for result in map(_as_told, verdict.results) if not result.passed]
    visible = sorted(
        (result for result in failed if not result.held_out), key=lambda result: not result.required
    )
    text = [line for result in visible for line in _lines(result, max(500, MOST_FEEDBACK // len(visible)))]
    if hidden := sum(result.held_out and result.required for result in failed):
        text.append(
            f"{count(hidden, 'held-out check')} failed. Make the work right in general, not for known cases."
        )
    if not verdict.accepted and not any(result.required for result in failed):
        text.append("A check failed on a value that is hidden from you, such as a key in the source.")
    return clip("\n".join(text), 2 * MOST_FEEDBACK)


def _as_told(result: Result) -> Result:
    told = result.told
    return replace(result, status=told.status, evidence=told.evidence) if told else result


def prompt(task: str, contract: Contract, verdict: Verdict | None = None, diff: str = "") -> str:
    checks = [f"- {printable(check.name)} ({check.type})" for check in contract.checks if not check.held_out]
    parts = [task.strip()]
    if checks:
        parts.append("The work is done only when it passes these checks:\n" + clip("\n".join(checks), 3000))
    parts.append(HONESTY)
    if verdict:
        parts.append(f"An earlier attempt was rejected. What failed:\n\n{feedback(verdict)}")
        kept = f"Its work is still in place. Mend it; do not start over:\n\n{clip(diff, MOST_DIFF)}"
        parts.append(kept if diff else "That attempt changed no file.")
    return "\n\n".join(parts) + "\n"
