"""A contract's file, checked before anything runs."""

import os
from hashlib import sha256

from msgspec import Struct

from warden.base import folders
from warden.base.errors import WardenError
from warden.config import yaml_files
from warden.contract import registry
from warden.contract.model import Check, Contract, ContractError, Custom, Invalid, require_inside
from warden.policy import yamlfile
from warden.policy.yamlfile import YamlNode

MOST_CHECKS = 500


class _Document(Struct):
    checks: list[YamlNode]
    name: str = ""
    description: str = ""


def load_contract(path: str | os.PathLike[str]) -> Contract:
    """Raises ContractError, with the line and the cause."""
    path = os.fspath(path)
    try:
        data = yaml_files.read(path)
    except WardenError as error:
        raise ContractError(
            error.message, "" if os.path.lexists(path) else "to write one: warden init"
        ) from None
    return parse(data, path)


def parse(data: bytes, path: str) -> Contract:
    try:
        root = yamlfile.compose(data, folders.tilde(path))
        document = root.build(_Document)
        if len(document.checks) > MOST_CHECKS:
            raise document.checks[MOST_CHECKS].error(f"the contract has more than {MOST_CHECKS} checks")
        checks: dict[str, Check] = {}
        for number, part in enumerate(document.checks, 1):
            check = _check(part, number, checks)
            checks[check.name] = check
        if not checks:
            raise root.error("the contract has no checks")
        name = document.name or os.path.splitext(os.path.basename(path))[0]
        visible = [
            part for part, check in zip(document.checks, checks.values(), strict=True) if not check.held_out
        ]
        shown = data if len(visible) == len(checks) else _rewritten(name, visible)
    except WardenError as error:
        raise ContractError(error.message, error.hint) from None
    return Contract(name, tuple(checks.values()), os.path.realpath(path), sha256(data).hexdigest(), shown)


def _rewritten(name: str, checks: list[YamlNode]) -> bytes:
    """Written anew, as a comment may speak of a held-out check."""
    import yaml

    document = {"name": name, "checks": [check.plain() for check in checks]}
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True).encode()


def _check(part: YamlNode, number: int, earlier: dict[str, Check]) -> Check:
    given = part.get("type")
    if given is None:
        raise part.error("`type` is missing", "to list the types: warden types")
    name = given.build(str)
    kind = registry.find(name) or registry.find(name.lower())
    if kind is None:
        from difflib import get_close_matches

        close = get_close_matches(name[:80], registry.names(), n=1)
        hint = f"did you mean `{close[0]}`?" if close else "to list the types: warden types"
        raise given.error(f"unknown type `{name}`", hint)
    if kind.keys is Custom:
        options = {key: value for key, value in part.plain().items() if key not in Check.__struct_fields__}
        check: Check = part.build(Custom, skip=options)
        check.options = options  # type: ignore[attr-defined]
    else:
        check = part.build(kind.keys)
    check.type, check.name = kind.name, check.name or f"{kind.name} {number}"
    try:
        _relate(check, earlier)
        check.validate()
    except Invalid as error:
        raise (part.get(error.key) or part).error(f"`{error.key}`: {error}") from None
    return check


def _relate(check: Check, earlier: dict[str, Check]) -> None:
    if check.name in earlier:
        raise Invalid("name", f"two checks are called {check.name}")
    if check.hide and not check.held_out:
        raise Invalid("hide", "only a check with `held_out: true` can hide files")
    require_inside("hide", check.hide)
    for name in check.needs or ():
        if name not in earlier:
            raise Invalid("needs", f"no earlier check is called {name}")
        if earlier[name].held_out and not check.held_out:
            raise Invalid("needs", f"{name} is held out, so it runs after this check")
