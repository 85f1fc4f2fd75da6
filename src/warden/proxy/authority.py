"""Warden's certificate authority, and whom the proxy and the program trust. All of it is cached on disk."""

import binascii
import contextlib
import os
import re
import threading
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from warden import profiles
from warden.base import files, folders, state
from warden.base.digests import blake2s
from warden.base.errors import WardenError

if TYPE_CHECKING:
    import ssl

DAY = 86400
AUTHORITY_DAYS = 3650
HOST_DAYS = 365
SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
# The user's are read for a company's CA. Inside, all name the bundle: no one of them reaches every tool.
BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
    "DENO_CERT",
    "HEX_CACERTS_PATH",
    *(name for tool in profiles.footprints() for name in tool.bundle_variables),
)
JAVA_PASSWORD = "changeit"  # Java's own default. The store holds nothing secret.
_CERTIFICATE = rb"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----"


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _is_fresh(path: str, days: int) -> bool:
    """Whether a certificate made for `days` is there, with a month left."""
    try:
        return -DAY < time.time() - os.stat(path).st_mtime < (days - 30) * DAY
    except FileNotFoundError:
        return False


def _certificates(pem: bytes) -> list[bytes]:
    """Certificates alone: a company's file may hold a client's key too."""
    found = []
    for body in re.findall(_CERTIFICATE, pem):
        with contextlib.suppress(binascii.Error):
            found.append(binascii.a2b_base64(body))
    return found


def _as_pem(certificates: list[bytes]) -> bytes:
    return b"".join(
        b"-----BEGIN CERTIFICATE-----\n%s-----END CERTIFICATE-----\n"
        % b"".join(binascii.b2a_base64(der[at : at + 48]) for at in range(0, len(der), 48))
        for der in certificates
    )


def _as_java_store(certificates: list[bytes]) -> bytes:
    """The JKS format, version 2: Java reads no PEM file."""
    from hashlib import sha1

    store = b"\xfe\xed\xfe\xed" + (2).to_bytes(4) + len(certificates).to_bytes(4)
    for number, der in enumerate(certificates):
        store += (2).to_bytes(4) + b"\0\x06%06d" % number + bytes(8) + b"\0\x05X.509"
        store += len(der).to_bytes(4) + der
    salt = JAVA_PASSWORD.encode("utf-16-be") + b"Mighty Aphrodite"
    return store + sha1(salt + store, usedforsecurity=False).digest()


def _sources(environ: Mapping[str, str]) -> list[str]:
    paths = [
        next(filter(os.path.isfile, SYSTEM_BUNDLES), ""),
        *(environ.get(v, "") for v in BUNDLE_VARIABLES),
    ]
    for folder in filter(os.path.isdir, environ.get("SSL_CERT_DIR", "").split(os.pathsep)):
        paths += (os.path.join(folder, name) for name in sorted(os.listdir(folder)))
    return [path for path in dict.fromkeys(paths) if os.path.isfile(path) and os.access(path, os.R_OK)]


class Authority:
    """`bundle` and `java_store` are for the program: the user's roots, and Warden's CA."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._lock = threading.Lock()
        self._contexts: dict[str, ssl.SSLContext] = {}
        self._root = os.path.join(folders.state(), "certificates-v1")
        try:
            self._prepare(_sources(environ))
        except OSError as error:
            message = f"cannot keep the proxy's certificates in {folders.tilde(self._root)}: {error.strerror}"
            raise WardenError(message, "set XDG_STATE_HOME to a folder that you can write") from error

    def _prepare(self, sources: list[str]) -> None:
        self._own = self._load()
        given = b"\n".join(map(_read, sources))
        self._folder = os.path.join(self._root, blake2s(self._own + given).hexdigest()[:16])
        self.bundle = os.path.join(self._folder, "bundle.pem")
        self.java_store = os.path.join(self._folder, "bundle.jks")
        # A copy, so that a program which can write the user's CA file changes nothing in this session.
        self._roots = os.path.join(self._folder, "roots.pem")
        if not all(map(os.path.exists, (self._roots, self.java_store, self.bundle))):
            folders.private(self._folder)
            roots = list(dict.fromkeys(_certificates(given)))
            trusted = [*_certificates(self._own), *roots]
            state.create_once(self._roots, _as_pem(roots))
            state.create_once(self.java_store, _as_java_store(trusted))
            state.create_once(self.bundle, _as_pem(trusted))

    def _load(self) -> bytes:
        path = os.path.join(folders.private(self._root), "authority.pem")
        if os.path.exists(path) and not (_is_fresh(path, AUTHORITY_DAYS) and _certificates(_read(path))):
            os.unlink(path)
        if not os.path.exists(path):
            from warden.proxy.certificates import new_authority

            state.create_once(path, new_authority(AUTHORITY_DAYS))
        return _read(path)

    def posing_as(self, host: str) -> "ssl.SSLContext":
        import ssl

        with self._lock:
            if host not in self._contexts:
                path = os.path.join(self._folder, f"host-{blake2s(host.encode()).hexdigest()[:32]}.pem")
                if not _is_fresh(path, HOST_DAYS):
                    from warden.proxy.certificates import issue

                    files.replace(path, issue(self._own, host, HOST_DAYS))
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                # A client that reads and writes in two threads can lose a write to a late ticket.
                context.num_tickets = 0
                context.load_cert_chain(path)
                context.set_alpn_protocols(["http/1.1"])
                self._contexts[host] = context
            return self._contexts[host]

    def verifying(self) -> "ssl.SSLContext":
        """For the real servers. Warden's own CA counts for nothing here."""
        import ssl

        with self._lock:
            if "" not in self._contexts:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
                if os.path.getsize(self._roots):
                    context.load_verify_locations(self._roots)
                self._contexts[""] = context
            return self._contexts[""]
