"""Public test suites of each format, with every string selected, and real trees that hold no secret."""

import io
import json
import os
import re
import tomllib

import dotenv
import pytest
import yaml

from tests.redact.samples import at, redactor, shown
from tests.user import SHARED, SOAK, TOOLS
from warden.redact import formats
from warden.redact.model import Declared
from warden.redact.origins import committed_at
from warden.redact.placeholders import is_placeholder
from warden.redact.selectors import spell

FORMATS = SHARED / "formats"
PLACEHOLDER = re.compile(r"[\s`]*REDACTED_\w+[\s`]*")
EMPTY = ("", "~", "null", "``", "\n", "\n\n", "\t\n")
MISREAD_BY_PYYAML = ("HM87-01.yaml", "Y2GN.yaml")
ALIAS_OF_OR_AS_KEY = rb"\*\w+ +:|&\w+ \w+ ?:"  # Keys are never hidden, and a hidden value changes a key.


def load_yaml(text):
    return list(yaml.load_all(text, yaml.BaseLoader))


def load_dotenv(text):
    return dotenv.dotenv_values(stream=io.StringIO(text), interpolate=False)


SUITES = {
    "json": ("JSONTestSuite/*.json", json.loads, 95),
    "toml": ("toml-test/valid/**/*.toml", tomllib.loads, 200),
    "yaml": ("yaml-test-suite/*.yaml", load_yaml, 225),
    "dotenv": ("dotenv-*/*env*", load_dotenv, 20),
}


def all_strings_hidden(real, masked):
    """By another parser's reading: the same structure, with a placeholder for each string."""
    if isinstance(real, dict | list) and type(real) is not type(masked):
        return False
    if isinstance(real, dict):
        return real.keys() == masked.keys() and all(all_strings_hidden(real[k], masked[k]) for k in real)
    if isinstance(real, list):
        return len(real) == len(masked) and all(map(all_strings_hidden, real, masked))
    if isinstance(real, str):
        return (bool(PLACEHOLDER.fullmatch(masked)) or is_placeholder(masked.encode())) or (
            real == masked and real in EMPTY
        )
    return repr(real) == repr(masked)


@pytest.mark.skipif(not FORMATS.is_dir(), reason="the outside test data is absent")
@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
@pytest.mark.parametrize("format", SUITES)
def test_each_file_masks_to_a_valid_file_and_restores(format, ending):
    pattern, load, least = SUITES[format]
    compared, wrong = 0, []
    for path in sorted(FORMATS.glob(pattern)):
        if path.name.startswith("LICENSE"):
            continue
        real = re.sub(rb"\r?\n", ending, path.read_bytes())
        strings = [field for field in formats.read(format, real) if not field.typed]
        selectors = tuple("".join(spell((*f.path, "")).rpartition("/")[0]) if f.path else "" for f in strings)
        masked = shown("file", real, redactor(declared=[Declared("file", format, selectors)]))
        assert len(formats.read(format, masked.encode())) == len(formats.read(format, real)), path
        try:
            expected = load(real.decode("utf-8-sig"))
        except (ValueError, yaml.YAMLError):
            continue  # Beyond the other parser, so only our own has read the result.
        actual = load(masked.removeprefix("\ufeff"))
        if path.name in MISREAD_BY_PYYAML or (format == "yaml" and re.search(ALIAS_OF_OR_AS_KEY, real)):
            continue
        if format == "dotenv":  # Our reading is wider: it takes in lines that this one reads by themselves.
            expected = {name: value for name, value in expected.items() if name in actual}
            actual = {name: actual[name] for name in expected}
        compared += 1
        if not all_strings_hidden(expected, actual):
            wrong.append(path.name)
    assert (wrong, compared >= least) == ([], True)


@pytest.mark.parametrize("tree", ["django", "agents/node_modules"])
def test_a_real_tree_has_no_false_hit(tree):
    if not (TOOLS / tree).is_dir():
        pytest.skip("the tree is not installed")
    using, hits, count = redactor(), [], 0
    largest = 64 << 20 if SOAK else 1 << 20  # A few bundles take most of the time.
    for folder, _, names in os.walk(TOOLS / tree):
        for name in names:
            path = os.path.join(folder, name)
            if not os.path.islink(path) and os.path.getsize(path) < largest and "/.git/" not in path:
                name = os.path.relpath(path, TOOLS / tree)
                with open(path, "rb") as file:
                    secrets = using.mask(
                        at(name), file.read(), origin=committed_at(name), learn=False
                    ).secrets
                hits += [(path, secret.field) for secret in secrets]
                count += 1
    # The Gemini CLI's bundle does hold two credentials: its OAuth client's, and a Sentry DSN's.
    real = ("OAUTH_CLIENT_SECRET", "URL password")
    hits = [(path, field) for path, field in hits if "/gemini-cli/" not in path or field not in real]
    assert (hits, count > 1000) == ([], True)
