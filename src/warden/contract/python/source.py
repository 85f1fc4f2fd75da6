import ast
import warnings

from warden.base.errors import WardenError

LARGEST_SOURCE = 4 << 20
NOT_A_LITERAL = object()


class Unparsable(WardenError):
    pass


def parse(source: bytes | str, name: str) -> ast.Module:
    if len(source) > LARGEST_SOURCE:
        raise Unparsable(f"{name} is larger than {LARGEST_SOURCE >> 20} MiB")
    # A filter that stays, since `catch_warnings` is not safe among threads.
    warnings.filterwarnings("ignore", module="<checked>")
    try:
        return ast.parse(source, "<checked>")
    except SyntaxError as error:
        raise Unparsable(f"{name}:{error.lineno or 1}: not valid Python: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise Unparsable(f"{name}: not valid Python: {str(error) or 'nested too deeply'}") from None


def expression(text: str) -> ast.expr | None:
    try:
        body = parse(text.strip(), "").body
    except Unparsable:
        return None
    return body[0].value if len(body) == 1 and isinstance(body[0], ast.Expr) else None


def literal(node: ast.expr | None) -> object:
    try:
        return NOT_A_LITERAL if node is None else ast.literal_eval(node)
    except (ValueError, TypeError, RecursionError, OverflowError):
        return NOT_A_LITERAL
