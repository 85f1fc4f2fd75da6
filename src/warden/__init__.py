"""Warden: the guard around a coding agent or package manager."""

# Every command imports this module, so the library loads on first use. Even `typing` is too slow here.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from warden import checks
    from warden.contract.load import load_contract
    from warden.contract.model import ContractError
    from warden.contract.target import evaluate

__all__ = ["ContractError", "checks", "evaluate", "load_contract"]

_MODULES = {
    "ContractError": "warden.contract.model",
    "checks": "warden.checks",
    "evaluate": "warden.contract.target",
    "load_contract": "warden.contract.load",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'warden' has no attribute {name!r}")
    from importlib import import_module

    module = import_module(_MODULES[name])
    return module if name == "checks" else getattr(module, name)
