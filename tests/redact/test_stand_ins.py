"""A stand-in is accepted wherever its value was, is recognised with no key, and is restored exactly."""

import base64
import json
import random
import re
import subprocess
import uuid

import pytest
from cryptography.hazmat.primitives import serialization

from tests.redact.samples import at, redactor, shown
from warden.redact import shapes
from warden.redact.model import Refused, Secret
from warden.redact.placeholders import (
    Mint,
    distinct,
    first_placeholder,
    holds_placeholder,
    is_placeholder,
    masked_lines,
    splice,
)
from warden.redact.splicing import check_leftovers, put_back

MINT = Mint(b"key")
both_lengths = pytest.mark.parametrize("same_length", [False, True])


def stand_in(value, same_length=False, field="APP_KEY"):
    made = MINT.stand_in(value.encode(), "/p/.env", field, same_length=same_length)
    assert is_placeholder(made) and holds_placeholder(b"x = '%s';" % made)
    assert first_placeholder(b"Bearer " + made) == (7, 7 + len(made))
    assert len(made) == len(value) or not same_length
    return made.decode()


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def unpadded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


@both_lengths
@pytest.mark.parametrize("size", [16, 20, 24, 32, 48, 64])
def test_encoded_bytes_decode_to_as_many_bytes_and_show_nothing_else(size, same_length):
    codecs = [
        (bytes.hex, bytes.fromhex),
        (lambda data: data.hex().upper(), base64.b16decode),
        (lambda data: "0x" + data.hex(), lambda text: bytes.fromhex(text[2:])),
        (lambda data: base64.b64encode(data).decode(), base64.b64decode),
        (lambda data: base64.urlsafe_b64encode(data).decode(), base64.urlsafe_b64decode),
        (lambda data: "base64:" + base64.b64encode(data).decode(), lambda text: base64.b64decode(text[7:])),
        (unpadded, lambda text: base64.urlsafe_b64decode(text + "==")),
    ]
    for encode, decode in codecs:
        (made,) = {stand_in(encode(noise(size, seed)), same_length) for seed in range(30)}
        assert len(decode(made)) == size and encode(decode(made)) == made


def test_a_totp_secret_stays_base32():
    assert len(base64.b32decode(stand_in(base64.b32encode(noise(20)).decode()))) == 20


@pytest.mark.parametrize("version", [1, 4, 5])
def test_a_uuid_keeps_its_version_variant_and_case(version):
    real = str(uuid.UUID(bytes=noise(16), version=version))
    for made in (stand_in(real), stand_in(real.upper()).swapcase()):
        assert (str(uuid.UUID(made)), uuid.UUID(made).version) == (made, version)


@both_lengths
def test_a_jwt_decodes_and_has_none_of_its_claims(same_length):
    for extra in range(8):
        header, claims = {"alg": "ES256", "kid": "tenant-7"}, {"email": "ann@corp.test" + "x" * extra}
        real = ".".join(map(unpadded, (json.dumps(header).encode(), json.dumps(claims).encode(), noise(64))))
        parts = [base64.urlsafe_b64decode(part + "==") for part in stand_in(real, same_length).split(".")]
        assert list(map(json.loads, parts[:2])) == [{"alg": "ES256", "typ": "JWT"}, {"sub": "REDACTED"}]


def matching(pattern, rng):
    """A random string that a row of the table of vendors matches."""
    pattern = re.sub(r"\(\?:.*?\)\?|\\b", "", pattern)

    def fill(found):
        letters = [chr(code) for code in range(128) if re.fullmatch(found[1], chr(code))]
        return "".join(rng.choices(letters, k=int(found[2])))

    return re.sub(r"(\[.*?\]|\\w)\{(\d+)(?:,\d*)?\}", fill, pattern).replace("\\.", ".")


def test_every_vendors_key_keeps_its_prefix_alphabet_and_length_and_is_not_masked_again():
    rng = random.Random(1)
    for prefix, rest, _ in shapes.PREFIXES:
        real = prefix.decode() + matching(rest.decode(), rng)
        made = stand_in(real).encode()
        assert len(made) == len(real) and re.fullmatch(re.escape(prefix) + rest, made), (real, made)
        assert not any(real[i : i + 7].encode() in made for i in range(len(prefix) + 1, len(real) - 7))
        assert redactor().mask(at("notes.txt"), b"see " + made).secrets == []


def test_a_password_shows_neither_its_length_nor_its_alphabet():
    passwords = ["hunter2", "deadbeef", "sunflowerhouse", "c0ffee12c0ffee12", "Tr0ub4dor&3", "1234"]
    passwords += ["CorrectHorseBatteryStaple", "Vt7mK2xQ9pLw4Rz8Nc3B"]
    for field in ("DB_PASSWORD", "DATABASE_URL"):
        (made,) = {stand_in(password, field=field) for password in passwords}
        assert re.fullmatch(f"REDACTED_{field}_[0-9a-f]{{12}}", made)
    long = (noise(20).hex(), unpadded(noise(36)), "correct horse battery staple and more")
    assert len({stand_in(password, field="DB_PASSWORD") for password in long}) == 1


def test_a_long_secret_stays_long_enough():
    for length in (32, 40, 50, 64, 100):
        assert len(stand_in(("k#9(x" * 20)[:length], field="K")) >= length
    assert len(stand_in("k#9(" * 8, field="SESSION_ENCRYPTION_KEY")) == 32


def test_a_url_that_is_hidden_whole_is_still_a_url():
    assert re.fullmatch(r"amqps://hidden\.invalid/REDACTED_\w+", stand_in("amqps://u:p@mq.corp.test/v"))


@pytest.mark.parametrize("length", range(4, 17))
def test_short_passwords_are_told_apart_by_place_alone_and_restored(length):
    assert stand_in("a" * length, True) == stand_in("7" * length, True)
    real, secrets = b"", []
    for index in range(40):
        value = b"%0*d" % (length, index)
        real += b"url = 'pg://u:"
        made = MINT.stand_in(value, "/p/a", f"url{index}", same_length=True)
        secrets.append(Secret(len(real), len(real) + length, "value", "url", "", made, value))
        real += value + b"@h'\n"
    secrets = distinct(secrets)
    assert len({secret.placeholder for secret in secrets}) == 40
    assert all(re.fullmatch(rb"R[\w~]+", s.placeholder) and is_placeholder(s.placeholder) for s in secrets)
    backwards = b"".join(reversed(splice(real, secrets).splitlines(True)))
    assert put_back("a", real, secrets, backwards, [])[0] == b"".join(reversed(real.splitlines(True)))
    with pytest.raises(Refused):
        check_leftovers("a", real, secrets[0].placeholder.lower(), secrets[:1])


def test_chance_is_not_taken_for_a_stand_in():
    assert not holds_placeholder(b"sha256:7edac7ed" + noise(28).hex().encode())
    assert not holds_placeholder(noise(64) + b"R~~x" + noise(64, 1))
    assert not holds_placeholder(base64.b85encode(noise(40)) + b"R~~x" + base64.b85encode(noise(40, 1)))
    assert not holds_placeholder(b"[REDACTED] REDACTEDPASSWORD")


@pytest.mark.parametrize("real", [noise(32).hex(), str(uuid.UUID(bytes=noise(16))), unpadded(noise(32))])
def test_an_altered_stand_in_never_replaces_its_value_but_a_new_value_does(real):
    using, text = redactor(), f"SEAL_KEY={real}\n"
    made = shown(".env", text, using)[9:-1]
    altered = [made.swapcase(), made[:-1], made[:10], made[4:], made[8:], made + "0", made.replace("-", "")]
    altered += [f'"{made[:5]}\n{made[5:]}"', made[:12] + "9" + made[13:], "9" + made[1:]]
    for other in set(altered) - {made}:
        with pytest.raises(Refused):
            using.restore(at(".env"), text.encode(), f"SEAL_KEY={other}\n".encode())
    for other in (noise(32, 1).hex(), "0" * 64, unpadded(noise(32, 1))):
        new = f"SEAL_KEY={other}\n".encode()
        assert using.restore(at(".env"), text.encode(), new).data == new


KEYS = [
    "openssl genrsa -traditional 2048",
    "openssl genrsa 2048",
    "openssl genrsa 1024",
    "openssl ecparam -genkey -noout -name prime256v1",
    "openssl ecparam -genkey -noout -name secp256k1",
    *(f"openssl genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-{size}" for size in (256, 384, 521)),
    *(f"openssl genpkey -algorithm {name}" for name in ("ed25519", "x25519", "ed448")),
    *(f"ssh-keygen -q -N '' -f k -t {kind} && cat k" for kind in ("ed25519", "ecdsa", "rsa -b 2048 -C ''")),
]


def run(command, folder):
    return subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True, text=True).stdout


def load(text):
    read = serialization.load_ssh_private_key if "OPENSSH" in text else serialization.load_pem_private_key
    return read(text.encode(), None)


@pytest.mark.parametrize("command", KEYS)
@pytest.mark.in_process
def test_a_private_key_becomes_a_throwaway_key_of_its_type(command, tmp_path):
    real = run(command, tmp_path)
    made = shown("signing.pem", real)
    assert made == shown("signing.pem", real) and len(made) == len(real) and holds_placeholder(made.encode())
    assert not [line for line in real.splitlines()[1:-1] if len(line) > 16 and line in made]
    assert masked_lines(made.encode()) == set(made.encode().splitlines()[1:-1])
    (tmp_path / "made").write_text(made)
    (tmp_path / "made").chmod(0o600)
    run("ssh-keygen -y -f made" if "OPENSSH" in real else "openssl pkey -in made -check -noout", tmp_path)

    quoted = json.dumps(real)
    escaped = quoted.replace("/", "\\/").replace("=", "\\u003d")
    block = "key: |\n" + "".join(f"  {line}\n" for line in real.splitlines())
    for text in (
        made,
        json.loads(shown("a.json", quoted)),
        json.loads(shown("a.json", escaped)),
        json.loads(shown(".env", f"KEY={quoted}")[4:]),
        shown("a.yaml", block)[7:].replace("  ", ""),
    ):
        old, new = load(real), load(text)
        assert type(new) is type(old) and new.public_key() != old.public_key()
        assert getattr(new, "key_size", 0) == getattr(old, "key_size", 0)


def test_an_encrypted_key_loads_if_its_type_can_be_seen_and_is_base64_otherwise(tmp_path):
    assert load(shown("id", run("ssh-keygen -q -a 1 -N sesame -f k -t ed25519 && cat k", tmp_path)))
    real = run("openssl genpkey -algorithm ed25519 -aes128 -pass pass:sesame", tmp_path)
    body = shown("a.pem", real).splitlines()[1:-1]
    assert base64.b64decode("".join(body), validate=True) and not set(body) & set(real.splitlines())


def test_the_remains_of_a_throwaway_key_are_refused_and_a_new_key_lands(tmp_path):
    using, real = redactor(), run(KEYS[1], tmp_path)
    lines = shown("a.pem", real, using).splitlines(True)
    for kept in ([line for line in lines if "REDACTED" not in line], lines[:-3] + lines[-1:]):
        with pytest.raises(Refused):
            using.restore(at("a.pem"), real.encode(), "".join(kept).encode())
    new = run(KEYS[1], tmp_path).encode()
    assert using.restore(at("a.pem"), real.encode(), new).data == new


def test_a_request_stays_json_when_a_key_is_taken_out_of_it(tmp_path):
    using, real = redactor(), run(KEYS[3], tmp_path)
    using.mask(at(".env"), f'SIGNING_KEY="{real}"\n'.encode())
    sent = json.loads(using.scrub(json.dumps({"text": real}).encode())[0])["text"]
    assert "REDACTED" in sent and real.splitlines()[1] not in sent


def test_a_damaged_key_is_still_hidden(tmp_path):
    rng = random.Random(2)
    for command in (KEYS[2], KEYS[3], KEYS[5], KEYS[-2]):
        first, *body, last = run(command, tmp_path).splitlines()
        for _ in range(60):
            der = bytearray(base64.b64decode("".join(body)))
            der[rng.randrange(60)] = rng.randrange(256)
            damaged = base64.encodebytes(der[: rng.choice([None, -9])]).decode()
            made = shown("a.pem", f"{first}\n{damaged}{last}\n")
            assert holds_placeholder(made.encode()) and damaged.split()[1] not in made


def test_a_hex_stand_in_is_restored_reported_and_kept_out_of_commits(user):
    real = f"PORT=3000\nSEAL_KEY={noise(32).hex()}\n"
    user.write(".gitignore", ".env\n")
    user.commit()
    user.write(".env", real)
    script = """sed -i s/=3000/=4000/ .env || echo refused; sed -i s/7edac7ed/7EDAC7ED/ .env || echo altered
        cp .env copy.txt; git add copy.txt || echo kept out"""
    result = user.inside(script)
    assert result.stdout == "altered\nkept out\n", result.stderr
    assert user.read(".env") == real.replace("3000", "4000", 1)
    assert "7edac7ed" in user.read("copy.txt") and re.search(
        "placeholder.*copy.txt|copy.txt.*placeholder", result.stderr
    )
