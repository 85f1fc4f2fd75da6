"""The one fixed request behind `warden agent exec`: the program picks its name and nothing else."""

import h11

from warden.base.errors import WardenError
from warden.proxy.address import Url
from warden.proxy.binding import Binding
from warden.proxy.content_encoding import codings, decoded
from warden.proxy.credentials import Echo
from warden.proxy.proxy import Proxy
from warden.proxy.refusal import unreachable
from warden.proxy.wire import Wire, gather

LARGEST_ANSWER = 1 << 20
SECONDS = 30


def fetch(proxy: Proxy, url: Url, binding: Binding) -> tuple[int, bytes]:
    """The status and the scrubbed body. A redirect is an answer like any other."""
    proxy.admit(url.destination, "GET", url.target, waivers=())
    headers = [
        (b"Host", url.host),
        (b"User-Agent", b"warden"),
        (b"Accept", b"*/*"),
        (b"Connection", b"close"),
        (binding.header, binding.default_header()),
    ]
    stream = proxy.dialer.connect(url.destination, tls=True)
    try:
        with stream.socket:
            stream.limit(SECONDS)
            wire = Wire(stream, h11.CLIENT)
            wire.send(h11.Request(method="GET", target=url.target, headers=headers), h11.EndOfMessage())
            response = wire.response()
            body = gather(decoded(wire.body(), codings(response.headers)), LARGEST_ANSWER)
    except h11.ProtocolError as error:
        raise WardenError(f"{url.destination} gave no valid HTTP answer") from error
    except OSError as error:
        raise unreachable(url.destination, error) from error
    except (ValueError, OverflowError) as error:
        raise WardenError(f"withheld the answer of {url.destination}: {error}") from error
    return response.status_code, Echo([binding.value], shortest=1).blank(proxy.scrub_text(body)[0])
