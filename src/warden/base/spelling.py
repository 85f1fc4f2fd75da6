"""Which spellings a file system may take for one name. It does no I/O; `stored_names` asks the disk."""

import re

_SHORT_NAME = r"[^.]{0,6}~[0-9A-Za-z]{1,6}(\.[^.]{1,3})?"


def fold(text: str) -> str:
    """One form for all spellings that differ in letter case, Unicode normal form or invisible characters.

    It joins whatever ext4, NTFS, APFS or HFS+ joins, so `lower` will not do: there a long s is an `s`.
    """
    if text.isascii():
        return text.lower()
    from unicodedata import category, normalize

    visible = "".join(c for c in normalize("NFD", text) if category(c) != "Cf" and not _is_ignorable(c))
    return normalize("NFC", visible.casefold().upper().casefold())


def _is_ignorable(char: str) -> bool:
    """Unicode's default ignorable code points, other than format characters."""
    return (
        char in "\u034f\u115f\u1160\u17b4\u17b5\u2065\u3164\uffa0"
        or "\u180b" <= char <= "\u180f"
        or "\ufe00" <= char <= "\ufe0f"
        or "\ufff0" <= char <= "\ufff8"
        or "\U000e0000" <= char <= "\U000e0fff"
    )


def loses_its_ending(name: str) -> bool:
    """Whether Windows' file systems would drop its last characters."""
    return name.endswith((".", " "))


def may_be_short_name(name: str) -> bool:
    """Whether it has the form of an 8.3 name, such as `GIT~1`, which FAT and NTFS give to a longer one."""
    return "~" in name and re.fullmatch(_SHORT_NAME, name) is not None


def is_plain(name: str) -> bool:
    """Whether only letter case could make it the name of another file."""
    return name.isascii() and not loses_its_ending(name) and not may_be_short_name(name)
