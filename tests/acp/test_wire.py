import json
import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from warden.acp import wire
from warden.acp.calls import Call
from warden.acp.editor import fenced
from warden.acp.outbox import Outbox

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from([*wire.ENVELOPE, "Method", "path", "command", "url", "type"]), inner
        )
    ),
    max_leaves=10,
)


@given(st.lists(st.binary(max_size=24).map(lambda line: line.replace(b"\n", b""))), st.data())
def test_lines_do_not_depend_on_how_the_stream_was_cut(lines, data):
    lines = [line for line in lines if line.strip()]
    stream = b"\n".join(lines) + data.draw(st.sampled_from([b"", b"\n", b"\n\n"]))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)))))
    chunks = [stream[start:end] for start, end in zip([0, *cuts], [*cuts, len(stream)], strict=True)]
    found = [None if type(line) is wire.Oversized else line for line in wire.lines(chunks, limit=12)]
    assert found == [line if len(line) <= 12 else None for line in lines]


def damaged(value, position, junk):
    text = json.dumps(value).encode()
    return text[: position % len(text)] + junk + text[position % len(text) :]


@given(st.binary() | st.builds(damaged, values, st.integers(0), st.binary(max_size=2)))
def test_any_line_is_a_message_or_a_fault(line):
    wire.salvage(line)
    try:
        message, forwarded = wire.parse(line)
    except wire.Fault as fault:
        assert fault.code in (wire.PARSE_ERROR, wire.INVALID_REQUEST)
    else:
        assert json.loads(forwarded) == message
        assert b"\r" not in forwarded


@given(st.sampled_from(["read", "edit", "execute", "fetch", "new", None, 7]), values, values, values)
def test_any_tool_call_gives_an_action(kind, given_input, locations, content):
    call = Call()
    call.merge({"kind": kind, "rawInput": given_input, "locations": locations, "content": content})
    assert all(os.path.isabs(path) for path in call.action(("/project",)).paths)
    assert call.size() >= 0


@pytest.mark.parametrize(
    ("line", "forwarded"),
    [
        (b'{ "method" : "a", "params": {"n": 1.10} }', b'{ "method" : "a", "params": {"n": 1.10} }'),
        (b'{"method":"a","params":{"half":"\\ud83d"}}', b'{"method":"a","params":{"half":"\\ud83d"}}'),
        (b'\xef\xbb\xbf{"method":"a"}\r', b'{"method":"a"} '),
        (b'{"method":"a","params":\r{"method":"b"}\r}', b'{"method":"a","params": {"method":"b"} }'),
        (b'{"method":"terminal/create","method":"a"}', b'{"method":"a"}'),
        (b'{"method":"a","Method":"terminal/create","ID":1,"own":2}', b'{"method":"a","own":2}'),
    ],
)
def test_a_forwarded_line_has_one_reading(line, forwarded):
    assert wire.parse(line)[1] == forwarded


@pytest.mark.parametrize(
    "line",
    [
        b"[]",
        b"3",
        b'{"id":true,"method":"a"}',
        b'{"method":3}',
        b"{}",
        b'{"method":"a","params":NaN}',
        b"[" * 99_999,
    ],
    ids=range(7),
)
def test_what_is_no_message_is_refused(line):
    with pytest.raises(wire.Fault):
        wire.parse(line)


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("https://Docs.Example.com./a", "docs.example.com"),
        ("https://docs.example.com@evil.test/", "evil.test"),
        ("https://evil.test\\@docs.example.com/", "evil.test"),
        ("docs.example.com/page", "docs.example.com"),
        ("file:///etc/passwd", "file:///etc/passwd"),
    ],
)
def test_a_fetch_is_judged_by_the_host_that_it_would_reach(url, host):
    call = Call()
    call.merge({"kind": "fetch", "rawInput": {"url": url}})
    assert call.action(("/project",)).host == host


def test_text_cannot_leave_its_fence():
    assert fenced("```\n![](x)\x1b") == "``````\n```\n![](x)\\x1b\n``````"


@pytest.mark.parametrize("blocking", [True, False])
def test_an_outbox_takes_lines_while_nobody_reads_and_keeps_their_order(blocking):
    source, sink = os.pipe()
    os.set_blocking(sink, blocking)
    outbox = Outbox(sink)
    lines = [b"%d " % number * 9000 for number in range(40)]
    for line in lines:
        outbox.put(line)
    threading.Thread(target=outbox.close).start()
    with open(source, "rb") as stream:
        assert stream.read().splitlines() == lines
