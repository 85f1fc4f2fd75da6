"""What the user is told, at the end, about the secrets that the program came near."""

from collections.abc import Iterator

from warden import folders
from warden.view.vault import Vault

_NAMED = 4


def summarise(vault: Vault, project: str) -> Iterator[tuple[str, str]]:
    """Messages, each with its hint."""

    def short(path: str) -> str:
        return path[len(project) + 1 :] if folders.within(path, project) else folders.tilde(path)

    if hidden := dict(vault.hidden):
        count = sum(map(len, hidden.values()))
        names = sorted(map(short, hidden))
        more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
        yield f"hid {count} value{'s' * (count != 1)} in {', '.join(names[:_NAMED])}{more}", ""
    for path, copy in vault.saved:
        yield (
            f"a secret in {short(path)} was dropped or replaced",
            f"the old file is saved as {folders.tilde(copy)}",
        )
