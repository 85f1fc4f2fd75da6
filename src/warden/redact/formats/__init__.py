"""Readers that give each scalar of a file with its byte span. None of them writes.

Patterns here repeat a group as `(?>(...)*)`, never as `(...)*+`, which Python before 3.11.5 matches wrongly.
"""

from importlib import import_module

from warden.redact.model import MAX_PARSED, Field, Malformed

OWN_MODULE = ("dotenv", "json", "yaml", "toml")
BOM = b"\xef\xbb\xbf"


def read(format: str, data: bytes) -> list[Field]:
    """The fields of `data`, in order. Raises Malformed."""
    if len(data) > MAX_PARSED:
        raise Malformed(f"it is larger than {MAX_PARSED >> 20} MiB")
    if format != "swap" and (b"\0" in data or data.startswith((b"\xff\xfe", b"\xfe\xff"))):
        raise Malformed("it is not text, or is UTF-16 with no byte order mark")
    if data.startswith(BOM):
        # Blanks keep the offsets. The last is a line end, so that the first line is not indented.
        data = b"  \n" + data[3:]
    module = import_module(f"{__name__}.{format if format in OWN_MODULE else 'lines'}")
    fields: list[Field] = list(getattr(module, f"read_{format}")(data))
    return fields
