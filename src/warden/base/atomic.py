"""Files that appear all at once, but need not outlast a power cut. `files.replace` is the durable kind."""

import contextlib
import os
from collections.abc import Iterator

from warden.base import files, folders


@contextlib.contextmanager
def replacing(path: str, *, folder: int | None = None, prefix: str = files.TEMPORARY_PREFIX) -> Iterator[str]:
    """A free name beside `path`. The file made there takes its place, or is removed if the block fails.

    With `folder`, both names are relative to that descriptor.
    """
    temporary = os.path.join(os.path.dirname(path), prefix + os.urandom(8).hex())
    try:
        yield temporary
        os.replace(temporary, path, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary, dir_fd=folder)
        raise


def write(path: str, data: bytes) -> None:
    """Write one of Warden's own files, and make its folder if need be."""
    folders.private(os.path.dirname(path))
    with replacing(path) as temporary, open(temporary, "wb") as file:
        file.write(data)
