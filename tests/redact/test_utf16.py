"""UTF-16 with its mark gives the result of the same text in UTF-8."""

import random

import pytest

from tests.redact.samples import at, github, pem, redactor, token
from warden.redact import utf16
from warden.redact.model import Declared, Refused, Unreadable
from warden.redact.placeholders import holds_placeholder

FILES = {
    ".env": f"# größe 🙂\r\nPORT=3000\r\nAPI_KEY={token(1)}\r\n",
    "notes.txt": f"🙂 PORT=3000 {github()}\r\n{pem()}",
    "settings.json": '{"note": "PORT=3000", "pin": 12345}',
}
DECLARED = [Declared("settings.json", "json", ("/pin",))]


def wide(text, codec="utf-16-le"):
    return ("\ufeff" + text).encode(codec)


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", FILES)
def test_it_is_masked_edited_and_restored(name, codec):
    using, text = redactor(declared=DECLARED), FILES[name]
    expected = using.mask(at(name), text.encode()).text.decode()
    shown = using.mask(at(name), wide(text, codec)).text
    assert expected != text
    assert shown == wide(expected, codec)
    assert holds_placeholder(shown)
    edited = wide(expected.replace("PORT=3000", "PORT=80"), codec)
    assert using.restore(at(name), wide(text, codec), edited).data == wide(
        text.replace("T=3000", "T=80"), codec
    )
    assert using.restore(at(name), wide(text, codec), expected.encode()).data == text.encode()


def test_a_stand_in_has_as_many_characters_as_its_value():
    real, using = wide('password: "Vt7mK2xQ9pü"\r\nend\r\n'), redactor()
    shown = using.mask(at("a.yaml"), real).text
    assert len(shown) == len(real)
    assert "Vt7mK2" not in shown.decode("utf-16")
    assert using.restore(at("a.yaml"), real, shown).data == real


def test_no_change_of_the_mark_loses_or_shows_a_value():
    real, using = wide(FILES["notes.txt"]), redactor()
    with pytest.raises(Refused):
        using.restore(at("notes.txt"), real, using.mask(at("notes.txt"), real).text[2:])
    mixed = b"\xff\xfe " + github().encode() + b"\n"
    with pytest.raises(Unreadable, match="partly UTF-16"):
        using.mask(at("notes.txt"), mixed)
    assert using.scan(mixed)


def test_any_bytes_survive_the_way_there_and_back():
    chance = random.Random(0)
    for _ in range(500):
        data = chance.choice([b"\xff\xfeA", b"\xfe\xff"]) + bytes(chance.choices(b"\0a\xd8\xdc\xe9", k=20))
        assert utf16.widen(data, utf16.narrow(data)) == data
