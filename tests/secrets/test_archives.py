"""What counts as text, and what an archive is found to hold."""

import bz2
import gzip
import io
import lzma
import marshal
import os
import random
import signal
import sys
import tarfile
import zipfile

import pytest
import zstandard

from tests.redact.samples import at, github, pem, redactor, token
from warden.redact.forms import form_of
from warden.secrets import archives

ENV = f"PORT=3000\nAPI_KEY={token(1)}\n".encode()


def tar(members):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def zipped(members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return packed.getvalue()


@pytest.fixture
def holding(tmp_path):
    using = redactor()
    using.learn(token(7).encode(), ".env#KNOWN")

    def holding(data, name="backup", only_copies=False):
        assert form_of(data, name) == "archive"
        (tmp_path / "file").write_bytes(data)
        with open(tmp_path / "file", "rb") as file:
            return archives.holding(file.fileno(), at(name), using, is_public=lambda: only_copies)

    return holding


def test_text_is_told_from_data():
    line = b"GET / 200\n"
    texts = [line * 9 + bytes(500) + line, bytes(4000) + line, b"a\0b\0", b"8=FIX\x019=5\x01", b"caf\xe9\0"]
    with open(sys.executable, "rb") as program:
        texts += [program.read(), b"\x1b[31mred\x08\0", "wide".encode("utf-16")]
    assert {form_of(text, "x") for text in texts} == {"text"}
    data = [bytes(8192), random.Random(0).randbytes(999), marshal.dumps(compile("1", "x", "eval"))]
    assert {form_of(each, "x") for each in data} == {"data"}


def test_a_protected_file_counts_in_every_kind_of_archive(holding):
    plain = tar({"./api/.env": ENV})
    packed = [pack(plain) for pack in (gzip.compress, bz2.compress, lzma.compress, zstandard.compress)]
    for data in (plain, *packed, zipped({"api/.env": ENV})):
        assert holding(data) == "it holds a secret in api/.env (API_KEY)"
    assert "app.log (GitHub token)" in holding(gzip.compress(github().encode()), "app.log.gz")
    assert "git-crypt" in holding(tar({"key": b"\0GITCRYPTKEY\0\0\0\2"}))
    assert holding(tar({".env": b"PORT=3000\n", "tests/key.pem": pem().encode()})) == ""


def test_archives_are_followed_three_deep(holding):
    def nested(content):
        return zipped({"b.tgz": gzip.compress(tar({"c.zip": zipped(content)}))})

    assert holding(nested({".env": ENV})) == "it holds a secret in b.tgz/c.zip/.env (API_KEY)"
    assert holding(nested({"a.txt": b"words"})) == ""
    assert "more than 3 deep" in holding(nested({"d.zip": zipped({"a.txt": b"words"})}))


def test_a_package_or_a_fixture_is_quiet_unless_it_holds_a_live_key(holding):
    source = {"lib/server.pem": pem().encode(), "tests/.env": ENV, "lib/odd.7z": b"7z\xbc\xaf\x27\x1c"}
    assert holding(zipped(source))
    assert holding(zipped({**source, "lib-1.dist-info/WHEEL": b""})) == ""
    assert holding(tar({"package/package.json": b"{}", **source})) == ""
    assert holding(tar({"package/package.json": b"{}", "package/.env": ENV}))
    assert holding(tar({".env": ENV}), only_copies=True) == ""
    assert ".env#KNOWN" in holding(tar({"tests/a": token(7).encode()}), only_copies=True)


def test_what_cannot_be_searched_counts(holding):
    assert "unpacks to too much" in holding(bz2.compress(bytes(1 << 20)) * 1000)
    assert "does not read" in holding(b"7z\xbc\xaf\x27\x1c")
    chance, whole = random.Random(0), zipped({"a/.env": ENV})
    for _ in range(5):
        broken = bytearray(whole)
        broken[chance.randrange(40, 70)] ^= 0xFF
        assert holding(bytes(broken))


def test_one_process_unpacks_archives_in_turn_and_is_replaced_if_it_dies(holding):
    clean, backup = (gzip.compress(text.encode()) for text in ("plain words", token(7)))
    assert holding(clean) == ""
    child = archives._idle[-1]
    assert holding(clean) == "" and archives._idle[-1] is child
    os.kill(child._pid, signal.SIGKILL)
    os.waitid(os.P_PID, child._pid, os.WEXITED | os.WNOWAIT)
    assert [bool(holding(each)) for each in (clean, backup, clean)] == [False, True, False]


def test_a_bundle_or_a_packed_repository_holds_its_whole_history(user, holding):
    settings = "".join(f"PORT_{number}={number}\n" for number in range(200))
    user.write("api/.env", settings)
    user.commit()
    assert holding(user.run("git", "bundle", "create", "-", "main", text=False, input=b"").stdout) == ""
    for content in (
        settings + "PASSWORD=Vt7mK2xQ9pLw4Rz8\n",
        settings + "# " + "so that it is the base " * 9,
    ):
        user.write("api/.env", content)
        user.commit()
    bundle = user.run("git", "bundle", "create", "-", "main", text=False, input=b"").stdout
    assert holding(bundle) == "it holds a secret in api/.env (PASSWORD)"
    assert "damaged" in holding(bundle[:-100])
    assert holding(user.run("tar", "c", ".git", text=False, input=b"").stdout)
