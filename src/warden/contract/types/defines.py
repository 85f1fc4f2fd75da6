import ast
from collections.abc import Iterator

from warden.contract.context import Context
from warden.contract.model import OnPath, Texts, listed, some
from warden.contract.python.source import Unparsable, parse
from warden.contract.registry import register
from warden.contract.types.files import missing


class Defines(OnPath, kw_only=True):
    symbol: Texts


@register("python_defines", keys=Defines)
def python_defines(check: Defines, context: Context) -> tuple[bool, str]:
    """A Python file defines a function, class, variable or Class.member. Nothing is run."""
    if evidence := missing(check, context):
        return False, evidence
    places: dict[str, str] = {}
    paths = context.tree.files(check.path)
    for path in paths:
        try:
            module = parse(context.tree.read(path), path)
        except Unparsable as error:
            return False, error.message
        places |= {name: f"{path}:{line}" for name, line in _definitions(module, "")}
    where = paths[0] if len(paths) == 1 else " or ".join(listed(check.path))
    if lacking := [symbol for symbol in listed(check.symbol) if symbol not in places]:
        return False, some([f"{symbol} is not defined in {where}" for symbol in lacking])
    return True, ", ".join(f"{symbol} at {places[symbol]}" for symbol in listed(check.symbol))


def _definitions(parent: ast.AST, prefix: str) -> Iterator[tuple[str, int]]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield prefix + node.name, node.lineno
            if isinstance(node, ast.ClassDef):
                yield from _definitions(node, f"{prefix}{node.name}.")
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield prefix + node.id, node.lineno
        elif isinstance(node, ast.AnnAssign) and node.value is None and not prefix:
            continue  # `x: int` declares a class's field, but makes no variable in a module.
        elif not isinstance(node, ast.expr) or isinstance(node, ast.Tuple | ast.List | ast.Starred):
            yield from _definitions(node, prefix)
