"""The docs and the help say what is so: their examples run or parse, and their links lead somewhere."""

import json
import re
import shlex
import subprocess

import click
import pytest
import yaml

import warden
from tests.cli.test_shell import commands
from tests.user import CHECKOUT, WARDEN
from warden import profiles
from warden.cli import _exec, _guard
from warden.cli._root import root
from warden.config import documents
from warden.sandbox import diagnosis

PAGES = sorted(
    str(path.relative_to(CHECKOUT)) for glob in ("*.md", "docs/*.md") for path in CHECKOUT.glob(glob)
)
FENCE = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")
# Lines that need no agent, network, terminal or file of the reader's, and that end by themselves.
RUNS_HERE = re.compile(
    r"warden (doctor|harnesses|init|log|policy|report|secrets|sessions|types|uninstall|trust --list)\b"
    r"(?!.*( --follow| -f|\.yaml|[0-9]{4}| [A-Z]{2,}\b))[^\[|&>]*"
)
# What the reader of each `console` block is taken to have.
FILES = {
    ".env": "PORT=3000\nSTRIPE_KEY=made-up-51Hq8vTz4LkW\nDATABASE_URL=postgres://app:Maple1987x@localhost/shop\n",
    "app.py": "one\n",
}

each_page = pytest.mark.parametrize("page", PAGES)


def read(page):
    return (CHECKOUT / page).read_text()


def blocks(page, *languages):
    return [text for language, text in FENCE.findall(read(page)) if language in languages]


def spans(page):
    found = re.findall(r"`([^`]+)`", FENCE.sub("", read(page)))
    return [" ".join(text.replace("\\|", "|").split()) for text in found]


def examples(page):
    if page == "--help":
        helps = (command.get_help(click.Context(command)) for _, command in commands())
        lines = [line for text in helps for line in text.partition("Example")[2].splitlines()]
    else:
        lines = "".join(blocks(page, "sh", "console")).replace("\\\n", "").splitlines() + spans(page)
    lines = (re.sub(r"^(\$ )?(\w+=\S+ )*", "", line.strip()) for line in lines)
    return [re.split(r"  +(?!-)| #", line)[0] for line in lines if line.startswith("warden ")]


def check_words(line):
    """Each command and option that the line names exists. Words in capitals stand for any."""
    own = re.split(r" (?:--|\||&&|>+|<)(?: |$)", re.sub(r"[\[\]]|\.\.\.|…", "", line))[0]
    words, command = shlex.split(own)[1:], root
    while words:
        word = words.pop(0)
        options = {name: each for each in command.params for name in (*each.opts, *each.secondary_opts)}
        if word.startswith("-") and word != "--help":
            option = options.get(word.partition("=")[0])
            assert option, f"{line}: there is no option {word}"
            if not option.is_flag and "=" not in word and words and not words[0].startswith("--"):
                value = words.pop(0)
                if isinstance(option.type, click.Choice) and value.islower():
                    assert set(value.split("|")) <= set(option.type.choices), line
        elif word.isupper():
            return
        elif isinstance(command, click.Group) and word in command.list_commands(click.Context(command)):
            command = command.get_command(click.Context(command), word)
        elif command is root and word != "--help":
            given = _guard.parse(shlex.split(own)[1:])[0]
            assert profiles.for_program(word) or given.keys() & {"profile", "allow-unknown-program"}, line
            return
        elif word == "exec" and line.startswith("warden agent exec"):
            command = _exec.command
        else:
            assert not isinstance(command, click.Group) or word == "--help", f"{line}: no command {word}"


@pytest.mark.parametrize("page", [*PAGES, "--help"])
def test_every_warden_line_parses(page):
    for line in examples(page):
        check_words(line)


@pytest.mark.parametrize(
    "line",
    ["warden dif", "warden diff --al", "warden policy shw", "warden log --door roof", "warden --reed x"],
)
def test_a_wrong_line_would_be_caught(line):
    with pytest.raises(AssertionError):
        check_words(line)


def test_the_lines_that_can_run_here_do(user):
    user.write(".env", FILES[".env"])
    user.write("src/app.py", "")
    user.inside("echo new > file")
    lines = {line for page in [*PAGES, "--help"] for line in examples(page) if RUNS_HERE.fullmatch(line)}
    assert len(lines) > 20
    for line in sorted(lines - {"warden policy", "warden policy explain"}):
        user.path("contract.yaml").unlink(missing_ok=True)
        result = user.run(WARDEN, *shlex.split(line)[1:])
        assert result.returncode == 0, f"{line}\n{result.stderr}"


def steady(text):
    """Without what differs from one machine or run to the next."""
    return re.sub(r"\d{8}-\d{6}-[0-9a-f]{4}|(?<=_)[0-9a-f]{12}\b", "", text)


def test_the_readmes_capture_is_what_the_tour_prints(user):
    printed = user.outside(f"{CHECKOUT}/examples/tour 2>&1").stdout
    assert [steady(text) for text in blocks("README.md", "console")] == [steady(printed)]


@pytest.mark.parametrize("page", ["docs/git.md", "docs/secrets.md"])
def test_a_session_prints_what_the_page_shows(user, page):
    for name, content in FILES.items():
        user.write(name, content)
    user.commit()
    command, *shown = blocks(page, "console")[0].splitlines()
    printed = steady(user.outside(f"{command.removeprefix('$ ')} 2>&1").stdout).splitlines()
    assert shown and printed[: len(shown)] == [steady(line) for line in shown]


@each_page
def test_code_and_data_are_valid(page, tmp_path):
    for text in blocks(page, "json"):
        json.loads(text)
    for text in blocks(page, "python"):
        compile(text, page, "exec")
    for text in blocks(page, "sh"):
        subprocess.run(["bash", "-n"], input=text, text=True, check=True)
    for text in blocks(page, "yaml"):
        data, file = yaml.safe_load(text), tmp_path / "example.yaml"
        if isinstance(data, list) and "type" in data[0]:
            data = {"checks": data}
        if "checks" in data:
            file.write_text(json.dumps({"name": "example", **data}))
            warden.load_contract(str(file))
        elif isinstance(data, dict) and not data.keys() & {"repos", "jobs", "steps"}:  # Other tools' files.
            file.write_text(text)
            documents._read(str(file))


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", path.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_and_paths_lead_somewhere(page):
    here, lost = CHECKOUT / page, []
    for link in re.findall(r"\]\((?!https?:)([^) ]+)\)", FENCE.sub("", read(page))):
        name, _, anchor = link.partition("#")
        target = here.parent / name if name else here
        if not target.exists() or (anchor and anchor not in anchors(target)):
            lost.append(link)
    ours = re.compile(r"(?:^| )((?:bench|docs|examples|schema|src/warden|tests)/[\w./-]*)(?= |$)")
    lost += [path for text in spans(page) for path in ours.findall(text) if not (CHECKOUT / path).exists()]
    assert lost == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[[^]]+\]\((docs/[^)]+)\) \|", read("README.md"))
    assert sorted(listed) == [page for page in PAGES if page.startswith("docs/")]


def test_the_fixes_are_those_that_the_doctor_prints():
    page = " ".join(read("docs/install.md").replace("\\\n", "").split())
    assert diagnosis.apparmor_command().replace(" && ", " ") in page and diagnosis.CONTAINER_FLAGS in page
