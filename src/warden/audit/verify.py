"""Checks that no line of the log was changed, added, moved or removed."""

from warden.audit import chain
from warden.audit.reading import Snapshot, lines
from warden.base.errors import WardenError


class Broken(WardenError):
    exit_code = 1

    def __init__(self, problem: str) -> None:
        super().__init__(f"the audit log is not intact: {problem}")


def verify(log: Snapshot) -> tuple[int, str]:
    """The number of entries and the newest hash. Raises Broken at the first fault."""
    head = log.head
    count, seq, digest = 0, 0, chain.NO_HASH
    for part in log.parts:
        for number, raw in enumerate(lines(part), 1):
            line = raw.rstrip(b"\r\n")
            entry = chain.parse(line)
            if not entry and not raw.endswith(b"\n") and part is log.parts[-1]:
                break  # A writer was cut off. Had it finished, the head would say so.
            where = f"{part.name}, line {number}"
            if not entry:
                raise Broken(f"{where} is not an entry")
            if chain.hash_of(line) != entry["hash"]:
                raise Broken(f"{where} was changed")
            if not count and head and 1 < entry["seq"] <= head.first:  # Older files were rotated away.
                seq, digest = entry["seq"] - 1, entry["prev"]
            if entry["seq"] != seq + 1:
                raise Broken(f"{where} is entry {entry['seq']}, where {seq + 1} should be")
            if entry["prev"] != digest:
                raise Broken(f"{where} does not follow from the entry before it")
            count, seq, digest = count + 1, entry["seq"], entry["hash"]
            if head and head.seq == seq and head.hash != digest:
                raise Broken(f"{where} was replaced")
    if count and not head:
        raise Broken(f"its file `{chain.HEAD}` is missing or damaged")
    if head and head.seq > seq:
        raise Broken(f"it ends at entry {seq}, but {head.seq} were written")
    return count, digest
