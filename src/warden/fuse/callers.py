"""What /proc tells of a thread, such as the one that made a request."""


def read(thread: int, name: str) -> bytes:
    try:
        with open(f"/proc/{thread}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""


def process_of(thread: int) -> int:
    return int(read(thread, "status").partition(b"\nTgid:")[2].partition(b"\n")[0] or 0)


def parent_of(thread: int) -> int:
    return int(read(thread, "status").partition(b"\nPPid:")[2].partition(b"\n")[0] or 0)


def was_killed(thread: int) -> bool:
    """Whether it is exiting on a signal."""
    # `stat` waits for an exec to end, which may be waiting for us. So ask only once its memory is gone.
    if b"\nVmSize:" in read(thread, "status"):
        return False
    fields = read(thread, "stat").rpartition(b")")[2].split()
    return len(fields) > 49 and bool(int(fields[49]) & 0x7F)


def namespace_depth(thread: int) -> int:
    """In how many process namespaces it has an id: more in the sandbox than outside, 0 if it is gone."""
    return len(read(thread, "status").partition(b"\nNSpid:")[2].partition(b"\n")[0].split())
