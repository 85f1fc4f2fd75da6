"""Reads and writes files for the relay, from inside the sandbox. Run as a script, with no site packages.

From there it meets the same view, guards and undo as the agent, and a link can lead it nowhere that
the agent could not go. Nothing that it sends back is trusted.
"""

import errno
import os
import stat
import struct
import sys

REQUEST = struct.Struct("<?II")  # Whether to write, then the lengths of the path and the data.
RESPONSE = struct.Struct("<II")  # An errno, then the length of the data.
MAX_FILE = 48 << 20


def transfer(write: bool, path: bytes, data: bytes) -> bytes:
    if write:
        os.makedirs(os.path.dirname(path), exist_ok=True)
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC if write else os.O_RDONLY
    with open(
        path, "wb" if write else "rb", opener=lambda p, _: os.open(p, flags | os.O_NONBLOCK, 0o666)
    ) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "not a regular file")
        if not write:
            if status.st_size > MAX_FILE:
                raise OSError(errno.EFBIG, "too large")
            content: bytes = file.read()
            return content
        file.write(data)
        file.flush()
        os.fsync(file.fileno())  # This is when the view restores hidden values, or refuses.
        return b""


def main() -> None:
    source, sink = sys.stdin.buffer, sys.stdout.buffer
    while header := source.read(REQUEST.size):
        write, path_length, data_length = REQUEST.unpack(header)
        code, data = 0, b""
        try:
            data = transfer(write, source.read(path_length), source.read(data_length))
        except OSError as error:
            code = error.errno or errno.EIO
        sink.write(RESPONSE.pack(code, len(data)) + data)
        sink.flush()


if __name__ == "__main__":
    main()
