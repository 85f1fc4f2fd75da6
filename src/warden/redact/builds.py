"""Build output, which repeats what its sources hold. What is public in the sources is no secret in it."""

import re

from warden.redact import keys, literals, logins, shapes
from warden.redact.model import Secret

_FOLDER = r"(?:^|/)(?:target|dist|_?build|out|obj|\.(?:build|next|nuxt|output|svelte-kit))/"
_LAYOUT = rb"\\+[nr]|[\s\\]"
_RANDOM = 24


def is_in_output(name: str) -> bool:
    """Whether a path from the project's top lies in a folder that builds write to."""
    return re.search(_FOLDER, name) is not None


def is_unguessable(finding: Secret) -> bool:
    """Whether showing it for being equal to another value can confirm no guess."""
    if finding.kind in ("key", "shape") or re.fullmatch(logins.JWT, finding.value):
        return True
    return len(finding.value) >= _RANDOM and literals.is_generated(finding.value)


def is_well_known(finding: Secret) -> bool:
    value = finding.value
    return finding.example and (
        value.lower() in literals.DEFAULTS or bool(re.search(literals.EXAMPLE, value))
    )


def bare(value: bytes) -> bytes:
    """A value without the line ends and escapes that a bundler respells."""
    return re.sub(_LAYOUT, b"", value)


def clue(value: bytes) -> bytes:
    """A piece that each spelling of a value has, to search for. Many tokens share theirs."""
    piece = re.search(rb"[\w-]{12,40}", re.sub(_LAYOUT, b" ", value))
    return piece[0] if piece else max(re.split(_LAYOUT, value), key=len)


def tokens_in(data: bytes) -> set[bytes]:
    """The private keys, vendors' keys and JSON Web Tokens of a file, bare."""
    spans = [(runs[0][0], runs[-1][1]) for runs in keys.find(data)]
    spans += [(start, end) for start, end, _ in shapes.find(data)]
    spans += [token.span() for token in re.finditer(logins.JWT, data)]
    return {bare(data[start:end]) for start, end in spans}
