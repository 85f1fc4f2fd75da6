"""Git's configuration syntax, read as git reads it, but with no process and no include followed."""

import re

Setting = tuple[str, str]  # "section.subsection.name", with section and name in lower case, and its value.

_BLANK = re.compile(r"(?:[ \t\r\n]+|[#;][^\n]*)*")
_SECTION = re.compile(r'\[([A-Za-z0-9.-]+)(?:[ \t\r]+"((?:[^"\\\n]|\\[^\n])*)")?\]')
_NAME = re.compile(r"([A-Za-z][A-Za-z0-9-]*)[ \t]*(=|\n)")
_PIECE = re.compile(r'\\.|[ \t\r]+|[^\\" \t\r\n#;]+|.', re.DOTALL)
_ESCAPES = {"\n": "", "n": "\n", "t": "\t", "b": "\b", "\\": "\\", '"': '"'}


def parse(data: bytes) -> list[Setting]:
    """Every setting, in order. ValueError for what git would refuse or might read otherwise."""
    text = data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n") + "\n\n"
    if "\0" in text:
        raise ValueError("a NUL byte")
    settings, section, at = [], "", 0
    while (blank := _BLANK.match(text, at)) and (at := blank.end()) < len(text):
        if header := _SECTION.match(text, at):
            section, at = header[1].lower(), header.end()
            if header[2] is not None:
                section += "." + re.sub(r"\\(.)", r"\1", header[2])
        elif name := _NAME.match(text, at):
            value, at = _value(text, name.end()) if name[2] == "=" else ("true", name.end())
            settings.append((f"{section}.{name[1].lower()}", value))
        else:
            raise ValueError("neither a section nor a setting")
    return settings


def _value(text: str, start: int) -> tuple[str, int]:
    pieces: list[str] = []
    quoted, space = False, ""
    for match in _PIECE.finditer(text, start):
        piece = match[0]
        if not quoted and piece in ("\n", "#", ";"):
            return "".join(pieces), text.index("\n", match.start())
        if piece == "\n" or (piece[0] == "\\" and piece[1:] not in _ESCAPES):
            break
        if not quoted and piece[0] in " \t\r":
            space = piece if pieces else ""
            continue
        quoted ^= piece == '"'
        literal = _ESCAPES[piece[1]] if piece[0] == "\\" else piece.replace('"', "")
        pieces += filter(None, (space, literal))
        space = ""
    raise ValueError("an open quote or an unknown escape")
