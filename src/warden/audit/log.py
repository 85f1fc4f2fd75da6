"""Appends to the audit log. Any number of sessions and threads may do so at once."""

import os
import time
from typing import TYPE_CHECKING

import msgspec

from warden.audit import chain
from warden.audit.chain import Entry, Head
from warden.audit.fields import Scrub, loggable
from warden.base import folders
from warden.base.errors import WardenError

if TYPE_CHECKING:
    from warden.audit.otel import Export

FILE_SIZE = 32 << 20
FILES_KEPT = 16
_RESERVED = frozenset({"v", "seq", "time", "session", "event", "prev", "hash"})
_ENDPOINTS = tuple(f"OTEL_EXPORTER_OTLP_{signal}ENDPOINT" for signal in ("", "LOGS_", "TRACES_"))


class AuditLog:
    def __init__(
        self, session: str = "", scrub: Scrub | None = None, folder: str = "", file_size: int = FILE_SIZE
    ) -> None:
        self.session = session
        self.scrub = scrub
        self.folder = folder or chain.default_folder()
        self.file_size = file_size
        self._left = "", 0  # The newest hash and the size after this writer's last entry.
        self._export: Export | None = None
        if any(map(os.environ.get, _ENDPOINTS)):
            from warden.audit import otel

            self._export = otel.Export()

    def record(self, event: str, /, **fields: object) -> None:
        session = str(fields.pop("session", "") or self.session)
        safe = {
            f"{key}_" if key in _RESERVED else key: loggable(value, self.scrub)
            for key, value in fields.items()
            if value not in (None, "", (), [])
        }
        try:
            entry = self._append({"session": session, "event": event, **safe})
        except OSError as error:
            raise WardenError(
                f"cannot write the audit log in {folders.tilde(self.folder)}: {error.strerror}",
                "make room there, or set XDG_STATE_HOME to a folder that you can write",
            ) from error
        if self._export:
            self._export.send(entry)

    def close(self) -> None:
        if self._export:
            self._export.close()

    def _open(self, name: str, flags: int = 0) -> int:
        path, flags = f"{self.folder}/{name}", os.O_RDWR | os.O_CREAT | flags
        try:
            return os.open(path, flags, 0o600)
        except FileNotFoundError:
            folders.private(self.folder)
            return os.open(path, flags, 0o600)

    def _append(self, fields: Entry) -> Entry:
        import fcntl

        # Opened anew each time: a lock belongs to the open file, so this one also keeps threads apart.
        lock = self._open(chain.HEAD)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return self._append_locked(lock, chain.read_head(lock) or Head(), fields)
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # A child forked meanwhile shares the file.
            os.close(lock)

    def _append_locked(self, lock: int, head: Head, fields: Entry) -> Entry:
        log = self._open(chain.CURRENT, os.O_APPEND)
        try:
            size = os.lseek(log, 0, os.SEEK_END)
            if (head.hash, size) != self._left:
                last, size = _last_entry(log), os.lseek(log, 0, os.SEEK_END)
                # A crash leaves the head behind the log. If it is ahead, lines were removed: the gap stays.
                if last and last["seq"] > head.seq:
                    head.seq, head.hash = last["seq"], last["hash"]
            if size >= self.file_size:
                self._rotate(head, lock)
                full, log, size = log, self._open(chain.CURRENT, os.O_APPEND), 0
                os.close(full)
            entry = {"v": chain.VERSION, "seq": head.seq + 1, "time": _now(), **fields, "prev": head.hash}
            line, head.hash = chain.seal(entry)
            head.seq += 1
            size += len(line)
            while line:
                line = line[os.write(log, line) :]
            _write_head(lock, head)
            self._left = head.hash, size
        finally:
            os.close(log)
        return {**entry, "hash": head.hash}

    def _rotate(self, head: Head, lock: int) -> None:
        expired = chain.rotated(self.folder)[: 1 - FILES_KEPT]
        if expired:
            head.first = int(expired[-1][6:18]) + 1
        _write_head(lock, head)
        os.rename(f"{self.folder}/{chain.CURRENT}", f"{self.folder}/{chain.rotated_name(head.seq)}")
        for name in expired:
            os.unlink(os.path.join(self.folder, name))


def _write_head(lock: int, head: Head) -> None:
    os.pwrite(lock, msgspec.json.encode(head).ljust(159) + b"\n", 0)


def _last_entry(log: int) -> Entry | None:
    """Also mends the end of a log whose writer met a full disk or a power cut."""
    size = os.fstat(log).st_size
    lines = chain.lines_backward(log, size)
    unfinished = next(lines)
    if unfinished:
        if entry := chain.parse(unfinished):
            os.write(log, b"\n")
            return entry
        os.ftruncate(log, size - len(unfinished))
    return chain.parse(next(lines, b""))


def _now() -> str:
    seconds, milliseconds = divmod(time.time_ns() // 1_000_000, 1000)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{milliseconds:03}Z"
