"""Carries a WebSocket whose messages are to be read, each as soon as it is whole."""

from collections.abc import Callable, Iterator

from websockets.exceptions import WebSocketException
from websockets.frames import CTRL_OPCODES, Frame, Opcode
from websockets.streams import StreamReader

from warden.proxy.stream import Pump, Stream

LARGEST_MESSAGE = 64 << 20


def _frames(source: Stream, masked: bool) -> Iterator[Frame]:
    reader = StreamReader()
    while True:
        parser = Frame.parse(reader.read_exact, mask=masked, max_size=LARGEST_MESSAGE)
        try:
            while True:
                next(parser)
                if not (data := source.receive()):
                    return
                reader.feed_data(data)
        except StopIteration as parsed:
            yield parsed.value
        except WebSocketException as error:  # Compressed frames too: no extension was agreed.
            raise ConnectionError("not a WebSocket frame") from error


def _messages(frames: Iterator[Frame]) -> Iterator[tuple[Opcode, bytes]]:
    kind, message = None, bytearray()
    for frame in frames:
        if frame.opcode in CTRL_OPCODES:
            yield frame.opcode, bytes(frame.data)
            continue
        message += frame.data
        if (kind is None) == (frame.opcode is Opcode.CONT) or len(message) > LARGEST_MESSAGE:
            raise ConnectionError("not a WebSocket message")
        kind = kind or frame.opcode
        if frame.fin:
            yield kind, bytes(message)
            kind, message = None, bytearray()


def rewriting(rewrite: Callable[[bytes], bytes], *, from_client: bool) -> Pump:
    def pump(source: Stream, sink: Stream) -> None:
        for kind, data in _messages(_frames(source, from_client)):
            text = rewrite(data)
            sink.send(Frame(kind, text[:125] if kind in CTRL_OPCODES else text).serialize(mask=from_client))

    return pump
