"""The variables that lead each kind of tool to the proxy, and make it trust the proxy's certificates."""

import os
import re
from collections.abc import Mapping, Sequence

from warden import profiles
from warden.base import files
from warden.proxy import control
from warden.proxy.authority import BUNDLE_VARIABLES, JAVA_PASSWORD
from warden.sandbox.description import RUN
from warden.sandbox.installation import which

BUNDLE = f"{RUN}/ca-bundle.pem"
JAVA_STORE = f"{RUN}/ca-bundle.jks"
EXTENDED = ("JAVA_TOOL_OPTIONS", "NODE_OPTIONS")  # The user's own options stay in front.
UNSET = ("SSL_CERT_DIR", *(name for each in profiles.ecosystems() for name in each.dropped_variables))
_STANDARD = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")


def _is_node_22(search: str) -> bool:
    """That version warns about NODE_USE_ENV_PROXY at every start. Older ones die of the option against it."""
    node = which("node", search, "/")
    try:
        prefix = os.path.dirname(os.path.dirname(os.path.realpath(node))) if node else ""
        header = prefix and files.read_beneath(prefix, "include/node/node_version.h", 1 << 16)
    except OSError:
        return False
    return bool(header and re.search(rb"#define NODE_MAJOR_VERSION 22\b", header))


def inside(
    port: int, login: str, direct: Sequence[str], own: Mapping[str, str], search: str
) -> dict[str, str]:
    """`direct` names the sandbox's own loopback, `own` holds the user's EXTENDED, and `search` is PATH."""
    address = f"{login}@127.0.0.1:{port}" if login else f"127.0.0.1:{port}"
    java = [f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}" for scheme in ("http", "https")]
    java += [
        f"-Djavax.net.ssl.trustStore={JAVA_STORE}",
        f"-Djavax.net.ssl.trustStorePassword={JAVA_PASSWORD}",
    ]
    options = {"JAVA_TOOL_OPTIONS": " ".join(java)}
    if _is_node_22(search):
        options["NODE_OPTIONS"] = "--disable-warning=UNDICI-EHPA"
    to_proxy, no_proxy = [*_STANDARD, *map(str.lower, _STANDARD)], ["NO_PROXY", "no_proxy"]
    for ecosystem in profiles.ecosystems():
        to_proxy += ecosystem.proxy_variables
        no_proxy += ecosystem.no_proxy_variables
    return {
        **dict.fromkeys(to_proxy, f"http://{address}"),
        **dict.fromkeys(no_proxy, ",".join(direct)),
        **dict.fromkeys(BUNDLE_VARIABLES, BUNDLE),
        **{name: f"{own.get(name, '')} {added}".strip() for name, added in options.items()},
        "NODE_USE_ENV_PROXY": "1",
        control.VARIABLE: address,
    }
