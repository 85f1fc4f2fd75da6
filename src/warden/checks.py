"""Your own types of check.

from warden.checks import register

@register("max_lines")
def max_lines(check, context):
    lines = context.tree.text(check["path"]).count("\\n")
    return lines <= check["most"], f"{lines} lines"
"""

from warden.contract.context import Context
from warden.contract.model import Check, Invalid, Outcome
from warden.contract.registry import register

__all__ = ["Check", "Context", "Invalid", "Outcome", "register"]
