"""A sandbox description in Seatbelt's terms.

Seatbelt can only allow or deny a path. It cannot show one folder in another's place, so the program is sent
to where its files really are, and all that is not named, the real project and home included, is denied.
"""

import os
import re
from collections.abc import Iterable

from warden.base.errors import WardenError
from warden.base.folders import within
from warden.sandbox.description import Mount

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes"),
    *("/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java"),
    *("/Applications/Xcode.app", "/opt/homebrew", "/nix/store", "/private/var/select"),
    *("/private/var/db/timezone", "/private/var/db/dyld", "/private/etc/ssl", "/private/etc/hosts"),
    *("/private/etc/passwd", "/private/etc/group", "/private/etc/services", "/private/etc/protocols"),
    *("/private/etc/profile", "/private/etc/bashrc", "/private/etc/zshrc", "/private/etc/shells"),
)
SERVICES_DATA = ("/opt/homebrew/etc", "/opt/homebrew/var", "/usr/local/etc", "/usr/local/var")
CERTIFICATES = r'(regex #"^/(opt/homebrew|usr/local)/etc/(openssl[^/]*|ca-certificates)(/|$)")'
LINKS = ("/", "/etc", "/tmp", "/var", "/private", "/private/etc", "/private/etc/localtime")

# No service that starts programs, resolves names, or holds the keychain or the clipboard.
BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork)
(allow process-info* signal (target same-sandbox))
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.argmax" "kern.hostname" "kern.maxfilesperproc" "kern.version" "vm.loadavg"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow ipc-posix-sem)
(allow pseudo-tty)
(allow file-read* (literal "/dev/random" "/dev/urandom"))
(allow file-read* file-write-data (subpath "/dev/fd"))
(allow file-read* file-write* file-ioctl (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx"))
(allow file-read* file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
"""


def _quoted(text: str) -> str:
    if not text.isprintable():
        raise WardenError(f"Seatbelt cannot be given the path {text!a}", "rename it")
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _rule(head: str, kind: str, paths: Iterable[str]) -> list[str]:
    """Never a rule with no filter, which would apply to every path."""
    return [f"({head} ({kind} {_quoted(path)}))" for path in dict.fromkeys(paths)]


def profile(
    readable: list[str], writable: list[str], denied: list[str], ports: list[int], terminals: list[str]
) -> str:
    """The last rule that matches decides, so a folder's rule is written before those of folders in it."""
    trees = [(path, "read") for path in (*SYSTEM, *readable)] + [(path, "write") for path in writable]
    trees += [(path, "deny") for path in (*SERVICES_DATA, *denied)]
    lines = [BASE.rstrip(), *_rule("allow file-read*", "literal", LINKS)]
    for path, access in sorted(trees, key=lambda tree: tree[0].count("/")):
        if access != "write":
            lines += _rule("deny file-write*", "subpath", [path])
        head = {
            "read": "allow file-read*",
            "write": "allow file-read* file-write*",
            "deny": "deny file-read*",
        }
        lines += _rule(head[access], "subpath", [path])
    lines.append(f"(allow file-read* {CERTIFICATES})")
    above = (
        path[:end]
        for path in (*SYSTEM, *readable, *writable)
        for end, c in enumerate(path)
        if end and c == "/"
    )
    lines += _rule("allow file-read-metadata", "literal", above)
    # Warden reads these folders afterwards, so the program must not put a link in the place of one.
    lines += _rule("deny file-write-unlink", "literal", writable)
    lines += _rule("allow file-read* file-write-data file-ioctl", "literal", terminals)
    lines.append("(deny file-ioctl (ioctl-command TIOCSTI))")
    lines += _rule("allow network-bind network-inbound network-outbound", "subpath", writable)
    lines += [f'(allow network-outbound (remote ip "localhost:{port}"))' for port in ports]
    return "\n".join(lines) + "\n"


class Places:
    """Where each path that the description promises really is."""

    def __init__(self, mounts: list[Mount]) -> None:
        self._sources = {mount.target: mount.source for mount in mounts}
        targets = "|".join(map(re.escape, sorted(self._sources, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![\w./-])(?:{targets})(?![\w.-])")

    def in_text(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._sources[found[0]], text)

    def links(self) -> list[tuple[str, str]]:
        """For a mount inside a writable one, such as a cache in the home: a link's path and its target."""
        found = []
        for target, source in self._sources.items():
            outer = [other for other in self._sources if other != target and within(target, other)]
            if outer and (parent := max(outer, key=len)) != self._sources[parent]:
                found.append((self._sources[parent] + target[len(parent) :], source))
        return [(link, source) for link, source in found if not os.path.islink(link) and link != source]
