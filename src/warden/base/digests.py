"""The hash functions that every start uses. `hashlib` loads OpenSSL, which takes over 2 ms.

These are Python's own, with the same results. For hashing much data, OpenSSL's SHA is the faster.
"""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hashlib import blake2b, blake2s, sha256, shake_128
else:
    try:
        from _blake2 import blake2b, blake2s
        from _sha3 import shake_128

        if sys.version_info >= (3, 12):
            from _sha2 import sha256
        else:
            from _sha256 import sha256
    except ImportError:  # Fedora, for one, builds Python without most of them.
        from hashlib import blake2b, blake2s, sha256, shake_128

__all__ = ["blake2b", "blake2s", "sha256", "shake_128"]
