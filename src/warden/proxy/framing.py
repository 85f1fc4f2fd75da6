"""Reading a stream by lengths and by lines."""

from warden.proxy.stream import Stream


def take(stream: Stream, size: int) -> bytes:
    """Exactly `size` bytes. ConnectionError if the stream ends first."""
    data = bytearray()
    while len(data) < size:
        if not (piece := stream.receive()):
            raise ConnectionError("it closed the connection")
        data += piece
    stream.unread = bytes(data[size:]) + stream.unread
    return bytes(data[:size])


def take_sized(stream: Stream, limit: int, counted: int = 0) -> bytes:
    """What follows a length in four bytes, of which `counted` are part of that length."""
    size = int.from_bytes(take(stream, 4), "big") - counted
    if not 0 <= size <= limit:
        raise ConnectionError(f"a message is over {limit} bytes")
    return take(stream, size)


def take_line(stream: Stream, limit: int) -> bytes:
    """With its line feed. At the stream's end, what is left."""
    line = bytearray()
    while piece := stream.receive():
        head, feed, stream.unread = piece.partition(b"\n")
        line += head + feed
        if len(line) > limit:
            raise ConnectionError(f"a line is over {limit} bytes")
        if feed:
            break
    return bytes(line)
