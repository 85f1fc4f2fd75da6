"""What the process that unpacks an archive may take, and how it reports."""

MAX_DEPTH = 3  # Archives within archives. Compression, as in .tar.gz, is not counted.
MAX_MEMBERS = 200_000
MEMORY = 1 << 30
SECONDS = 30

PIECE = 16 << 20  # A larger member comes in pieces that overlap.
OVERLAP = 128 << 10
RECORD = "<II"  # The lengths of a name and of a piece.


def allowance(size: int) -> int:
    """How many bytes an archive of this size may unpack to. A bomb is small, so it is stopped early."""
    return min(max(32 << 20, 100 * size), 1 << 30)
