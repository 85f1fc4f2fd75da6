"""Build output that was made outside, and repeats fixtures, packages or the user's own secrets."""

import base64
import hashlib
import json

import pytest

ELF = b"\x7fELF\x02\x01\x01" + bytes(500)
MANUAL = b"Some prose.\n" * 40
KNOWN = "Tq7vLm2xRb9KpW4zJd5m"


def jwt(subject):
    parts = b'{"alg":"HS256"}', b'{"sub":"%b"}' % subject, hashlib.sha256(subject).digest()
    return b".".join(base64.urlsafe_b64encode(part).rstrip(b"=") for part in parts).decode()


@pytest.fixture
def key(user):
    return lambda: user.outside("openssl ecparam -genkey -noout -name prime256v1").stdout


def differing(user, built):
    for name, content in built.items():
        user.write(name, content)
    script = f"sha256sum {' '.join(built)}"
    outside, inside = (set(r.stdout.splitlines()) for r in (user.outside(script), user.inside(script)))
    assert len(inside) == len(built)
    return {line.split()[1] for line in inside - outside}


def test_build_output_hides_only_what_is_not_public(user, key):
    fixture, package, live, denied, own = (key() for _ in range(5))
    user.write(".gitignore", "target\ndist\nnode_modules\n.venv\n.env\n")
    user.write("warden.yaml", "filesystem:\n  deny: [tests/denied.pem]\n")
    user.write("tests/key.pem", fixture)
    user.write("tests/denied.pem", denied)
    user.write("tests/tokens.js", f'const token = "{jwt(b"fixture")}";\n')
    user.write("src/key.pem", live)
    user.write("src/db.js", 'const password = "changeme";\n')
    user.commit()
    user.write("tests/own.pem", own)
    user.write(".env", f"API_TOKEN={KNOWN}\n")
    user.write("node_modules/lib/index.js", f"const sample = {json.dumps(package)};\n")
    public = {
        "target/a.o": ELF + fixture.encode(),
        "target/cache.bin": b"RSIC\x01\x02\0" + fixture.encode(),
        "target/debug/.fingerprint/token-1/lib-token": "6c5b29a83e87cf09",
        "server": ELF + bytes(17 << 20) + fixture.encode(),
        "dist/a.js": f'a={json.dumps([fixture, package, jwt(b"fixture")])};password="changeme"',
        ".venv/bin/lint": ELF + MANUAL + b'connect(password="Otter58")\n' + MANUAL,
    }
    private = {
        "target/live.o": ELF + live.encode(),
        "target/denied.o": ELF + denied.encode(),
        "target/own.o": ELF + fixture.encode() + own.encode(),
        "dist/token.js": f'c="{jwt(b"the user")}"',
        "dist/short.js": 'password="Otter58"',
        ".venv/bin/known": ELF + KNOWN.encode(),
        ".venv/bin/activate": 'export DB_PASSWORD="Otter58"\n',
    }
    assert differing(user, public | private) == set(private)


def test_a_file_cannot_be_passed_off_as_an_installed_command(user):
    for name in ("moved", ".venv/bin/patched", ".venv/bin/replaced"):
        user.write(name, MANUAL * 400 + b'password = "Otter58"\n')
    user.inside(r"""cd .venv/bin; mv ../../moved .; sed -i '1s/^/\x7fELF/' replaced
        for name in moved patched; do printf '\177ELF' 1<>$name; done""")
    assert user.outside("head -qc4 .venv/bin/*").stdout == "\x7fELF" * 3
    shown = user.inside("grep -ah password .venv/bin/*").stdout
    assert shown.count("password") == 3 and "Otter58" not in shown
