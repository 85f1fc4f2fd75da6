"""Tells what a package manager installed from code that was edited by hand, by the manager's own records.

A hostile program can forge those records, so a review names the packages that are taken as installed.
"""

import base64
import contextlib
import csv
import hashlib
import json
import os
import re
from collections import defaultdict
from typing import BinaryIO, Literal, NamedTuple

from warden.base import files
from warden.changes import store
from warden.changes.change import Change, is_a, parents
from warden.changes.store import Record
from warden.changes.tree import chunks, open_file

Author = Literal["tool", "hand", "unknown"]

# What npm, pnpm and Yarn write in node_modules when an install is complete.
_RECEIPTS = (".package-lock.json", ".modules.yaml", ".pnpm-workspace-state-v1.json", ".yarn-integrity")
_NODE_PACKAGE = re.compile(r"(?<![^/])node_modules/((?:@[^/]+/)?[^/]+)")
_NODE_COMMAND = re.compile(r"(?<![^/])node_modules/\.bin/[^/]+\Z")
_BYTECODE = re.compile(r"(.*/|)__pycache__/([^/.]+)\.[^/]+\.pyc", re.DOTALL)
_INTERPRETER = re.compile(r"(.+)/(?:lib64|bin/python[\d.]*)", re.DOTALL)
_LARGEST_RECORD = 16 << 20


class _Listed(NamedTuple):
    """A file's row in a wheel's RECORD."""

    package: str
    digest: str
    finished: int  # When the session wrote the RECORD, which an installer does last. Otherwise 0.


class Installs:
    def __init__(self, record: Record, changes: list[Change], *, staged: bool) -> None:
        self._record, self._changes = record, {change.path: change for change in changes}
        self._session = store.folder_of(record)
        # Where the program's files are. A staged tree also has those that were written again unchanged.
        self._written = f"{self._session}/{store.TREE}" if staged else record.root
        self._has_times = staged or record.mode == "live"  # An apply gives each file a new time.
        self._node_packages: dict[str, str | None] = {}
        self._finished: dict[str, int] = {}
        self._wheel_files: dict[str, list[_Listed]] = defaultdict(list)
        self._read_wheel_records()

    def author(self, change: Change) -> tuple[Author, str]:
        """Who wrote a file of code, and which package it came with, if any."""
        path = change.path
        if self._is_recompiled(change):
            return "tool", ""
        if (venv := _INTERPRETER.fullmatch(path)) and is_a(change.after, "link") and not change.before:
            return "tool" if f"{venv[1]}/pyvenv.cfg" in self._changes else "unknown", ""
        if path in self._wheel_files:
            package = self._wheel_of(path)
            return ("tool", package) if package else ("hand", "")
        package = "" if _is_wiring(change) else self._node_package_of(path)
        if (package or _is_wiring(change)) and (finished := self._finished_at(path)):
            return ("tool", package) if self._is_written_by(path, finished) else ("hand", "")
        return "hand" if change.before else "unknown", ""

    def _is_written_by(self, path: str, time: int) -> bool:
        return not self._has_times or self._time_of(path) <= time

    def _is_recompiled(self, change: Change) -> bool:
        """Python runs bytecode only while its source has the time that the bytecode names."""
        if not (found := _BYTECODE.fullmatch(change.path)):
            return False
        source, header = f"{found[1]}{found[2]}.py", self._read(change.path, 12)
        if header[4:8] != bytes(4):  # This kind goes by a hash, which Python need not check.
            return False
        if source in self._changes:
            return True
        try:
            time = int(os.stat(f"{self._record.root}/{source}").st_mtime)
        except OSError:
            return False
        return time & 0xFFFFFFFF != int.from_bytes(header[8:], "little")

    def _read_wheel_records(self) -> None:
        """Each installed wheel lists its files with their hashes."""
        sites = {path[: end.end()] for path in self._changes if (end := re.search("/site-packages/", path))}
        for site in sites:
            names = set()
            for root in (self._written, self._record.root):
                with contextlib.suppress(OSError), files.folder_beneath(root, site) as folder:
                    names |= {name for name in os.listdir(folder) if name.endswith(".dist-info")}
            for name in names:
                package = " ".join(name.removesuffix(".dist-info").rsplit("-", 1))
                record = f"{site}{name}/RECORD"
                text, finished = os.fsdecode(self._read(record, _LARGEST_RECORD)), self._time_of(record)
                with contextlib.suppress(csv.Error):
                    for row in csv.reader(text.splitlines()):
                        if row[1:] and row[1].startswith("sha256="):
                            listed = _Listed(package, row[1], finished)
                            self._wheel_files[os.path.normpath(site + row[0])].append(listed)

    def _wheel_of(self, path: str) -> str:
        """The time counts as well as the hash, since Debian patches pip's wheel and keeps its old RECORD."""
        for listed in self._wheel_files[path]:
            if listed.finished and self._is_written_by(path, listed.finished):
                return listed.package
        digest = self._hash_of(path)
        return next((listed.package for listed in self._wheel_files[path] if listed.digest == digest), "")

    def _hash_of(self, path: str) -> str:
        digest = hashlib.sha256()
        try:
            with self._open(path) as file:
                for chunk in chunks(file):
                    digest.update(chunk)
        except OSError:
            return ""
        return "sha256=" + base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")

    def _node_package_of(self, path: str) -> str:
        """The name and version of the package around it, if the session installed that. Otherwise nothing."""
        for found in reversed(list(_NODE_PACKAGE.finditer(path))):
            manifest = f"{path[: found.end()]}/package.json"
            if manifest not in self._node_packages:
                self._node_packages[manifest] = self._installed(manifest, found[1])
            if (package := self._node_packages[manifest]) is not None:
                return package
        return ""

    def _installed(self, manifest: str, name: str) -> str | None:
        """It counts if it is new, has another version or was unpacked again. None if there is no manifest."""
        if not (text := self._read(manifest, _LARGEST_RECORD)):
            return None
        if (change := self._changes.get(manifest)) is None:
            is_installed = self._time_of(manifest) > 0
        else:
            is_installed = not change.before or bool(change.moved_from) or self._is_replaced(change, text)
        return f"{name} {_version(text)}".strip() if is_installed else ""

    def _is_replaced(self, manifest: Change, text: bytes) -> bool:
        source = manifest.before.source if manifest.before else ""
        root, path = (self._session, source) if source else (self._record.root, manifest.path)
        try:
            old = files.read_beneath(root, path, _LARGEST_RECORD)
        except OSError:
            return False
        return _version(old) != _version(text) or old == text

    def _finished_at(self, path: str) -> int:
        """When the session's last install around this path ended, or 0. A workspace has one at its top."""
        above = ("", *(f"{parent}/" for parent in parents(path.partition("node_modules/")[0])))
        for top in above:
            if top not in self._finished:
                self._finished[top] = max(self._time_of(f"{top}node_modules/{name}") for name in _RECEIPTS)
        return max(self._finished[top] for top in above)

    def _time_of(self, path: str) -> int:
        """When the session wrote it, or 0."""
        parent, name = os.path.split(path)
        try:
            with files.folder_beneath(self._written, parent) as folder:
                time = os.lstat(name, dir_fd=folder).st_mtime_ns
        except OSError:
            return 0
        return time if time > self._record.started * 1e9 else 0

    def _open(self, path: str) -> BinaryIO:
        """The file as the session leaves it."""
        change = self._changes.get(path)
        source = change.after.source if change and change.after else ""
        if not os.path.lexists(f"{self._session}/{source}"):  # What has landed need not be kept twice.
            source = ""
        parent, name = os.path.split(source or path)
        with files.folder_beneath(self._session if source else self._record.root, parent) as folder:
            return open_file(name, folder)

    def _read(self, path: str, most: int) -> bytes:
        try:
            with self._open(path) as file:
                return file.read(min(most, os.fstat(file.fileno()).st_size))
        except OSError:
            return b""


def _is_wiring(change: Change) -> bool:
    """A link to a package, or a command in `.bin`, which is a link or a shim and stays what it was."""
    if _NODE_COMMAND.search(change.path):
        return change.before is None or is_a(change.after, change.before.kind)
    ends = (found.end() for found in _NODE_PACKAGE.finditer(change.path))
    return is_a(change.after, "link") and len(change.path) in ends


def _version(manifest: bytes) -> str:
    try:
        return str(json.loads(manifest)["version"])[:40]
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""
