"""An agent's command line, and what it says at the end of a round."""

import json
import math
import re
import shlex

from msgspec import Struct

from warden.contract.model import ContractError
from warden.contract.process import Ran
from warden.contract.report import GIVE_UP

PROMPT = "{prompt}"
_TAKES_PROMPT = re.compile(r"(?:--?[\w-]+=)?\{prompt\}")
_OPERATOR = re.compile(r"[|&;]{1,2}|\d?[<>]{1,2}(?:&\d|/\S*)?")
_GIVES_UP = re.compile(rf"^\**{GIVE_UP}\**[ \t]*(.*)", re.MULTILINE)


class Reply(Struct, frozen=True):
    text: str
    error: str = ""
    cost: float | None = None  # In US dollars.

    @property
    def gives_up(self) -> str | None:
        """The reason, if the agent's last lines say that the task cannot be done."""
        match = _GIVES_UP.search("\n".join(self.text.strip().splitlines()[-10:]))
        return match[1] if match else None


def words(line: str) -> list[str]:
    """Split as a shell would. No shell runs it."""
    try:
        command, as_typed = shlex.split(line), shlex.split(line, posix=False)
    except ValueError as error:
        raise ContractError(f"--agent cannot be split into words: {error}") from None
    if not command:
        raise ContractError("--agent is empty")
    if any(map(_OPERATOR.fullmatch, as_typed)) or re.match(r"\w+=", command[0]):
        raise ContractError(
            "--agent is a program and its arguments, not a shell line", "for a shell: sh -c '...'"
        )
    if any(PROMPT in word and not _TAKES_PROMPT.fullmatch(word) for word in command):
        raise ContractError(
            f"{PROMPT} must be a whole argument, so that no shell interprets the prompt",
            f"""for a shell: sh -c 'agent "$1"' sh {PROMPT}""",
        )
    return command


def with_prompt(command: list[str], prompt: str) -> tuple[list[str], bytes]:
    """The arguments, and the standard input."""
    if not any(PROMPT in word for word in command):
        return command, prompt.encode(errors="replace")
    text = f" {prompt}" if prompt.startswith("-") else prompt  # Else it would be read as an option.
    return [word.replace(PROMPT, text) for word in command], b""


def reply(ran: Ran, as_json: bool) -> Reply:
    text = ran.stdout.decode(errors="replace")
    error = ""
    if ran.exit_code != 0:
        last = ran.stderr.decode(errors="replace").strip().splitlines()[-5:]
        error = "\n".join(
            ["ran out of time" if ran.exit_code is None else f"exited with {ran.exit_code}", *last]
        )
    if not as_json:
        return Reply(text, error)
    found = _result(text)
    if found is None:
        return Reply(text, error or "printed no JSON result")
    cost = found.get("total_cost_usd", found.get("cost_usd"))
    known = float(cost) if isinstance(cost, int | float) and 0 <= cost < math.inf else None
    flagged = "reported an error" if found.get("is_error") is True else ""
    return Reply(str(found.get("result") or ""), flagged or error, known)


def _result(text: str) -> dict[str, object] | None:
    """One object, an array of events, or an event a line."""
    for candidate in (text, *reversed(text.splitlines()[-50:])):
        try:
            data = json.loads(candidate, parse_int=float)
        except (ValueError, RecursionError):
            continue
        for event in reversed(data) if isinstance(data, list) else [data]:
            if isinstance(event, dict) and event.keys() & {"result", "is_error"}:
                return event
    return None
