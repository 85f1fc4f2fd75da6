from warden.contract.context import Context, Ran
from warden.contract.model import Check, Seconds, Texts
from warden.contract.registry import register


class Command(Check, kw_only=True):
    run: Texts
    exit_code: int = 0
    timeout: Seconds = 600


def ending(ran: Ran, timeout: float) -> str:
    return f"timed out after {timeout:g} s" if ran.exit_code is None else f"exit code {ran.exit_code}"


@register("command", keys=Command, runs_code=True)
def command(check: Command, context: Context) -> tuple[bool, str]:
    """A command ends in time with the expected exit code."""
    ran = context.run(check.run, timeout=check.timeout)
    if ran.exit_code == check.exit_code:
        return True, ending(ran, check.timeout)
    expected = "" if ran.exit_code is None else f", expected {check.exit_code}"
    return False, f"{ending(ran, check.timeout)}{expected}\n{ran.output}".strip()
