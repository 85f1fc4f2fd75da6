"""The regular expressions in a rule's `commands`."""

import re
from collections.abc import Callable
from functools import lru_cache


@lru_cache(maxsize=1024)
def searcher(pattern: str) -> Callable[[str], object]:
    """RE2 takes linear time on any command. Look-arounds and back-references, which it lacks, go to `re`."""
    if "\xa0" in pattern:  # Pasted from a web page, it looks right and matches nothing.
        raise ValueError("`commands` holds a no-break space: type a plain one, or \\xa0 if it is meant")
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        linear = re2.compile(pattern.encode(errors="replace"), options)
        return lambda text: linear.search(text.encode(errors="replace"))
    except re2.error:
        pass
    try:
        return re.compile(pattern).search
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"`commands` holds a broken regular expression: {error}") from None
