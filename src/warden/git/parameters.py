"""Settings for git through the environment."""

from collections.abc import Mapping, Sequence

_VARIABLE = "GIT_CONFIG_PARAMETERS"


def as_variable(settings: Sequence[tuple[str, str]], env: Mapping[str, str]) -> dict[str, str]:
    """The variable that adds these settings to those in `env`.

    GIT_CONFIG_COUNT will not do: some agents drop each variable with KEY in its name, and git then fails.
    """
    if not settings:
        return {}
    words = ("=".join("'{}'".format(part.replace("'", r"'\''")) for part in setting) for setting in settings)
    return {_VARIABLE: " ".join((env.get(_VARIABLE, ""), *words)).strip()}
