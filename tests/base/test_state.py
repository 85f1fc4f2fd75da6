"""Versioned records: old ones open, newer ones are refused, and damage is never taken for nothing."""

import fcntl
import json
import random
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from warden.base import locks, state
from warden.base.errors import WardenError

formats = pytest.mark.parametrize("format", ["json", "msgpack"])


class First(msgspec.Struct):
    version: int = 1
    names: str = ""


class Second(msgspec.Struct):
    version: int = 2
    names: list[str] = []

    @staticmethod
    def upgrade(plain):
        return {"names": plain["names"].split()}


class Grown(msgspec.Struct, kw_only=True):
    version: int = 3
    names: str
    count: int = 7


@pytest.fixture
def file(tmp_path):
    return tmp_path / "record"


@formats
def test_an_older_record_is_upgraded_and_its_file_left_alone(file, format):
    state.write(str(file), First(names="a b"), format=format)
    before = file.read_bytes()
    assert state.read(str(file), Second, format=format) == Second(2, ["a", "b"])
    assert state.load(str(file), Grown, format=format) == Grown(names="a b")
    assert file.read_bytes() == before


def test_an_edit_stores_the_current_version(file):
    file.write_text('{"version": 1, "names": "a"}')
    with state.editing(str(file), Second) as record:
        record.names.append("not UTF-8: \udcff")
    assert json.loads(file.read_text()) == {"version": 2, "names": ["a", "not UTF-8: \udcff"]}
    assert state.read(str(file), Second) == record


@formats
@pytest.mark.parametrize("reader", [state.load, state.read, state.read_cache])
def test_a_newer_record_is_refused_whatever_its_shape(file, format, reader):
    state.write(str(file), Second(names=["a"]), format=format)
    with pytest.raises(WardenError, match="written by a newer Warden"):
        reader(str(file), First, format=format)


def test_a_missing_record_is_empty_unless_it_is_required(file):
    assert state.read(str(file), Second) == Second()
    with pytest.raises(FileNotFoundError):
        state.load(str(file), Second)


@pytest.mark.parametrize(
    "data",
    [
        *(
            b"",
            b"{",
            b"[]",
            b"{}",
            b"\xff",
            b'{"version": "2"}',
            b'{"version": 1}',
            b'{"version": 1, "names": 3}',
        ),
        b'{"version": 2, "names": 3}',
        pytest.param(b'{"x":' + b"[" * 100_000, id="deep"),
    ],
)
def test_damage_is_an_error_except_in_a_cache(file, data):
    file.write_bytes(data)
    with pytest.raises(WardenError, match="is damaged") as caught:
        state.read(str(file), Second, if_damaged="mend it")
    assert caught.value.hint == "mend it"
    assert state.read_cache(str(file), Second) == Second()


@formats
def test_no_damage_gives_a_traceback(file, format):
    chance, refused = random.Random(1), 0
    for _ in range(500):
        data = bytearray(state.encode(chance.choice([First(names="a b"), Second(names=["a"])]), format))
        data[chance.randrange(len(data))] = chance.randrange(256)
        file.write_bytes(data)
        try:
            assert state.read(str(file), Second, format=format).version == 2
        except WardenError:
            refused += 1
    assert refused > 250


def test_a_byte_order_mark_and_crlf_change_nothing(file):
    file.write_bytes(b'\xef\xbb\xbf{\r\n"version": 2,\r\n"names": ["a"]}\r\n')
    assert state.read(str(file), Second).names == ["a"]


def test_edits_at_once_are_all_kept(file):
    def add(name):
        with state.editing(str(file), Second) as record:
            record.names.append(name)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, "abcdefgh"))
    assert sorted(state.read(str(file), Second).names) == list("abcdefgh")


def test_an_edit_holds_the_lock_that_earlier_releases_take(file):
    with state.editing(str(file), Second), open(f"{file}.lock") as lock, pytest.raises(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_folder_is_held_only_while_it_is_locked(tmp_path):
    with locks.on_folder(str(tmp_path)):
        assert locks.is_held(str(tmp_path))
    assert not locks.is_held(str(tmp_path))
    assert not locks.is_held(str(tmp_path / "missing"))


def test_the_first_to_create_a_file_wins(file):
    state.create_once(str(file), b"first")
    state.create_once(str(file), b"second")
    assert [path.read_bytes() for path in file.parent.iterdir()] == [b"first"]
