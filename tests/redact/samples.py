"""Made-up secrets, and a redactor for a made-up project."""

import base64
import random
import string
import textwrap

from warden.redact.redactor import Redactor

PROJECT, HOME = "/home/pat/shop", "/home/pat"
ALNUM = string.ascii_letters + string.digits


class Forgetful:
    """The memory of a redactor that lasts for one test."""

    def planted(self):
        return set()

    def note_planted(self, digests):
        pass

    def note_alias(self, real, link):
        pass

    def note_leaving(self, secrets):
        pass


def token(seed, length=32, alphabet=ALNUM):
    return "".join(random.Random(seed).choices(alphabet, k=length))


def key_lines(seed=0, size=200, width=64):
    return textwrap.wrap(base64.b64encode(random.Random(seed).randbytes(size)).decode(), width)


def pem(label="PRIVATE KEY", seed=0, size=200, headers=""):
    return (
        f"-----BEGIN {label}-----\n{headers}"
        + "\n".join(key_lines(seed, size))
        + f"\n-----END {label}-----\n"
    )


def github(seed=0):
    return "gh" + "p_" + token(seed, 36)


def redactor(**options):
    return Redactor(b"key", PROJECT, HOME, memory=Forgetful(), **options)


def at(name):
    return f"{HOME}/{name[2:]}" if name.startswith("~/") else f"{PROJECT}/{name}"


def shown(name, text, using=None):
    """The masked text, having checked that it restores to the real one and that masking it again is idle."""
    using, real = using or redactor(), text.encode() if isinstance(text, str) else text
    masked = using.mask(at(name), real).text
    restored = using.restore(at(name), real, masked)
    assert (restored.data, restored.dropped) == (real, [])
    assert using.mask(at(name), masked).text == masked
    return masked.decode(errors="replace")


def hidden(name, text, using=None):
    """The real text of each hidden span."""
    using = using or redactor()
    shown(name, text, using)
    real = text.encode()
    return [real[secret.start : secret.end].decode() for secret in using.mask(at(name), real).secrets]
