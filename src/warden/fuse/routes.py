"""Where the view's bytes come from, when that is not the real path."""

from msgspec import Struct


class Route(Struct, frozen=True):
    """Names in `folder` that match the glob `pattern` are served from the real folder `source`.

    The first route that matches wins. `source` is trusted: the program must not be able to replace it.
    """

    folder: str
    pattern: str
    source: str
