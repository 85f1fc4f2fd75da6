"""Private keys that load like a real one and protect nothing.

Of the real key, only its encoding, its type and its size are read. Each maker here returns a function from
some free bytes to an encoded key that holds those bytes as they are, which is how a mark gets into it.
"""

from collections.abc import Callable
from functools import cache
from hashlib import shake_128
from itertools import combinations
from math import lcm

Maker = Callable[[bytes], bytes]
FREE = 31  # Bytes. With one more in front, they are the smallest secret number that any type has.

SEQUENCE, INTEGER, BITS, OCTETS, OID, PARAMETERS, PUBLIC = 0x30, 0x02, 0x03, 0x04, 0x06, 0xA0, 0xA1
RSA = (bytes.fromhex("2a864886f70d010101"), bytes.fromhex("2a864886f70d01010a"))
EC = bytes.fromhex("2a8648ce3d0201")
ED25519 = bytes.fromhex("2b6570")
SEED_SIZES = {
    ED25519: 32,
    bytes.fromhex("2b656e"): 32,  # X25519
    bytes.fromhex("2b656f"): 56,  # X448
    bytes.fromhex("2b6571"): 57,  # Ed448
}
CURVES = {  # By object identifier: the name in `cryptography`, and the bytes in a number.
    bytes.fromhex("2a8648ce3d030107"): ("SECP256R1", 32),
    bytes.fromhex("2b81040022"): ("SECP384R1", 48),
    bytes.fromhex("2b81040023"): ("SECP521R1", 66),
    bytes.fromhex("2b8104000a"): ("SECP256K1", 32),
}
SSH_CURVES = dict(zip((b"nistp256", b"nistp384", b"nistp521"), CURVES.values(), strict=False))
SSH_MAGIC = b"openssh-key-v1\0"

EXPONENT = 65537
# A search for primes takes seconds, so these are its results: by the size of the key, how many steps `_prime`
# goes from each of its starting points. Anyone can therefore compute a throwaway RSA key.
STEPS = {
    1024: (17, 240, 241, 253, 131, 39, 219, 181),
    2048: (167, 627, 225, 1424, 302, 111, 307, 36),
    3072: (711, 220, 272, 291, 338, 2684, 38, 29),
    4096: (556, 1241, 1450, 894, 309, 1048, 160, 387),
}


def _element(tag: int, *parts: bytes) -> bytes:
    content = b"".join(parts)
    if len(content) < 128:
        return bytes([tag, len(content)]) + content
    size = len(content).to_bytes((len(content).bit_length() + 7) // 8)
    return bytes([tag, 128 + len(size)]) + size + content


def _elements(der: bytes) -> list[tuple[int, bytes]]:
    """The tag and content of each element. Raises ValueError."""
    found, position = [], 0
    while position < len(der):
        tag, size = der[position : position + 2]
        position += 2
        if size >= 128:
            size, position = int.from_bytes(der[position : position + size - 128]), position + size - 128
        if position + size > len(der):
            raise ValueError
        found.append((tag, der[position : position + size]))
        position += size
    return found


def _signed(number: int) -> bytes:
    return number.to_bytes(number.bit_length() // 8 + 1)


def _stretched(free: bytes, size: int) -> bytes:
    """A secret number below the order of every curve of that size."""
    return b"\1" + free + shake_128(free).digest(size - 1 - len(free))


@cache
def _prime(bits: int, index: int) -> int:
    """One more than a multiple of 2**384, which leaves the top 48 bytes of a private exponent free."""
    size = bits // 16 - 48
    start = int.from_bytes(shake_128(b"%d %d" % (bits, index)).digest(size)) | 0xF << (size * 8 - 4)
    return (start + STEPS[bits][index] << 384) + 1


def _rsa(modulus: bytes, seed: bytes, room: int, encode: Callable[..., bytes]) -> Maker:
    """The primes and the exponent's length are chosen so that the key fills `room`, if any choice does."""
    bits = max(size for size in STEPS if size <= int.from_bytes(modulus).bit_length() + 1)
    pairs = list(combinations(sorted(_prime(bits, index) for index in range(len(STEPS[bits]))), 2))
    first = int.from_bytes(seed[-2:]) % len(pairs)
    for q, p in pairs[first:] + pairs[:first]:
        period = lcm(p - 1, q - 1)
        least, inverse = pow(EXPONENT, -1, period), pow(q, -1, p)
        spare = room - len(encode(p, q, least + ((1 << bits - 1) // period + 1) * period, inverse))
        if spare < 3:
            break
    size = bits // 8 + max(min(spare, 0), -14)

    def make(free: bytes) -> bytes:
        start = int.from_bytes((b"\x80" + free).ljust(size, b"\0"))
        return encode(p, q, start + (least - start) % period, inverse)

    return make


def _pkcs1(p: int, q: int, d: int, inverse: int) -> bytes:
    numbers = (0, p * q, EXPONENT, d, p, q, d % (p - 1), d % (q - 1), inverse)
    return _element(SEQUENCE, *(_element(INTEGER, _signed(number)) for number in numbers))


def _point(curve: str, secret: bytes, compressed: bool = False) -> bytes:
    from cryptography.hazmat.primitives.asymmetric import ec

    point = ec.derive_private_key(int.from_bytes(secret), getattr(ec, curve)()).public_key().public_numbers()
    x, y = point.x.to_bytes(len(secret)), point.y.to_bytes(len(secret))
    return bytes([2 + point.y % 2]) + x if compressed else b"\4" + x + y


def _ed25519_public(secret: bytes) -> bytes:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    return Ed25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw()


def _curve(parameters: tuple[int, bytes], size: int) -> bytes:
    """A curve that is spelled out, as LibreSSL does, is taken for the usual one of its size."""
    if parameters[0] == OID:
        return parameters[1]
    return {length: oid for oid, (_, length) in reversed(CURVES.items())}[size]


def _sec1(parts: list[tuple[int, bytes]], oid: bytes) -> Maker:
    optional, (curve, size) = dict(parts[2:]), CURVES[oid]

    def make(free: bytes) -> bytes:
        secret = _stretched(free, size)
        made = [_element(INTEGER, b"\1"), _element(OCTETS, secret)]
        if PARAMETERS in optional:
            made.append(_element(PARAMETERS, _element(OID, oid)))
        if PUBLIC in optional:
            point = _point(curve, secret, compressed=len(optional[PUBLIC]) < 2 * size)
            made.append(_element(PUBLIC, _element(BITS, b"\0", point)))
        return _element(SEQUENCE, *made)

    return make


def _pkcs8(parts: list[tuple[int, bytes]], seed: bytes, room: int) -> Maker:
    (_, oid), *parameters = _elements(parts[1][1])
    inner = _elements(parts[2][1])[0][1]

    def wrap(key: bytes, *algorithm: bytes, public: bytes = b"") -> bytes:
        version = _element(INTEGER, b"\1" if public else b"\0")
        named = _element(SEQUENCE, _element(OID, oid), *algorithm)
        return _element(SEQUENCE, version, named, _element(OCTETS, key), public)

    if oid in RSA:
        null = b"\5\0" if oid == RSA[0] else b""
        return _rsa(_elements(inner)[1][1], seed, room, lambda *numbers: wrap(_pkcs1(*numbers), null))
    if oid == EC:
        key = _elements(inner)
        curve = _curve(parameters[0], len(key[1][1]))
        make_key = _sec1(key, curve)
        return lambda free: wrap(make_key(free), _element(OID, curve))
    size = SEED_SIZES[oid]

    def make(free: bytes) -> bytes:
        secret, public = _stretched(free, size), b""
        if oid == ED25519 and parts[-1][0] in (0x81, PUBLIC):  # Version 2, which Rust's ring demands.
            point = b"\0" + _ed25519_public(secret)
            public = _element(parts[-1][0], _element(BITS, point) if parts[-1][0] == PUBLIC else point)
        return wrap(_element(OCTETS, secret), public=public)

    return make


def _strings(*parts: bytes) -> bytes:
    return b"".join(len(part).to_bytes(4) + part for part in parts)


def _read_strings(data: bytes, count: int) -> tuple[list[bytes], bytes]:
    found = []
    for _ in range(count):
        end = 4 + int.from_bytes(data[:4])
        found.append(data[4:end])
        data = data[end:]
    return found, data


def _openssh(real: bytes, seed: bytes, room: int) -> Maker:
    """The public half says what the key is, so an encrypted key gets a stand-in too, with no passphrase."""
    _, rest = _read_strings(real[len(SSH_MAGIC) :], 3)
    (kind, _, modulus), _ = _read_strings(rest[8:], 3)

    def wrap(public: bytes, private: bytes) -> bytes:
        head = SSH_MAGIC + _strings(b"none", b"none", b"") + (1).to_bytes(4) + _strings(public)
        private = seed[:4] * 2 + private
        spare = (room - len(head) - 4) // 8 * 8 - len(private) - 4
        private += _strings(b"throwaway".ljust(spare, b"-")[: max(spare - 1, 0)])
        return head + _strings(private + bytes(range(1, -len(private) % 8 + 1)))

    def rsa(p: int, q: int, d: int, inverse: int) -> bytes:
        n, e, *secret = map(_signed, (p * q, EXPONENT, d, inverse, p, q))
        return wrap(_strings(kind, e, n), _strings(kind, n, e, *secret))

    def ed25519(free: bytes) -> bytes:
        secret = _stretched(free, 32)
        point = _ed25519_public(secret)
        return wrap(_strings(kind, point), _strings(kind, point, secret + point))

    if kind == b"ssh-rsa":
        return _rsa(modulus, seed, room, rsa)
    if kind == b"ssh-ed25519":
        return ed25519
    curve, size = SSH_CURVES[kind.removeprefix(b"ecdsa-sha2-")]

    def ecdsa(free: bytes) -> bytes:
        secret = _stretched(free, size)
        public = _strings(kind, kind.removeprefix(b"ecdsa-sha2-"), _point(curve, secret))
        return wrap(public, public + _strings(secret))

    return ecdsa


def like(real: bytes, seed: bytes, room: int) -> Maker | None:
    """A maker of keys like `real`, of up to `room` bytes. None if `real` is encrypted or of another type."""
    try:
        if real.startswith(SSH_MAGIC):
            return _openssh(real, seed, room)
        ((_, content),) = _elements(real)
        parts = _elements(content)
        tags = [tag for tag, _ in parts]
        if tags[:3] == [INTEGER, SEQUENCE, OCTETS]:
            return _pkcs8(parts, seed, room)
        if tags[:3] == [INTEGER, OCTETS, PARAMETERS]:
            return _sec1(parts, _curve(_elements(parts[2][1])[0], len(parts[1][1])))
        if tags[:9] == [INTEGER] * 9:
            return _rsa(parts[1][1], seed, room, _pkcs1)
    except (ValueError, LookupError):
        pass
    return None
