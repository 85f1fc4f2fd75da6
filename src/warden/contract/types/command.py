from warden.contract.context import Context
from warden.contract.model import Check, Seconds, Texts
from warden.contract.process import ending
from warden.contract.registry import register


class Command(Check, kw_only=True):
    run: Texts
    exit_code: int = 0
    timeout: Seconds = 600


@register("command", keys=Command, runs_code=True)
def command(check: Command, context: Context) -> tuple[bool, str]:
    """A command ends in time with the expected exit code."""
    ran = context.run(check.run, timeout=check.timeout)
    if ran.exit_code == check.exit_code:
        return True, ending(ran, check.timeout)
    expected = "" if ran.exit_code is None else f", expected {check.exit_code}"
    return False, f"{ending(ran, check.timeout)}{expected}\n{ran.output}".strip()
