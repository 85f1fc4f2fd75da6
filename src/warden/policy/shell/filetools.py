"""Programs for files and text whose options decide whether they only read."""

import re
from collections.abc import Callable

from warden.policy.shell.effects import DELETES, Arguments, Effects, mentioned, ordinary, sensitive
from warden.policy.shell.words import Word

Rule = Callable[[list[Word]], Effects]
FOUND = Word("{}", dynamic=True, paths=("name",))  # A name that a search in the project gave.

_LONGEST_AWK = 4000
_SEARCH_TEXTS = """-e --regexp -A -B -C -m --max-count --include --exclude --exclude-dir --context
    --after-context --before-context"""
_RG_TEXTS = (
    f"{_SEARCH_TEXTS} -g --glob --iglob -t --type -T --type-not -r --replace -M -j -d --max-depth --sort"
)
_SED_SET = r"\[\^?+\]?+(?:\[:\w+:\]|\[(?![:.=])|[^]\[\n])*\]"
_SED_ADDRESS = rf"(?:\d+(?:~\d+)?|\$|[+~]\d+|/(?:\\.|{_SED_SET}|[^\\/\[\n])*/[IM]*)"
_SED_COMMAND = rf"""(?x)[\s;]*+(?:{_SED_ADDRESS}(?:\s*,\s*{_SED_ADDRESS})?)?[\s!]*+
    (?: [{{}}=dDgGhHlnNpPxz] | [qQ]\ *\d* | [:btT]\ *\w*(?![^\s;}}]) | [aic\#][^\n]* | \Z
      | (?P<file>[rRwW])\ *(?P<path>[^\n]+)
      | s(?P<mark>[^\\\n\[]) (?:\\.|{_SED_SET}|(?!(?P=mark))[^\\\[\n])*(?P=mark)
        (?:\\.|(?!(?P=mark))[^\\\n])*(?P=mark) [gpiImM\d]* (?:w\ *(?P<out>[^\n]+))? )"""


def _search(texts: str) -> Rule:
    def rule(words: list[Word]) -> Effects:
        given = Arguments(words, f"{texts} -f --file")
        if any(name in ("--pre", "--hostname-bin", "--pager") for name, _ in given.options):
            return sensitive("starts another program")
        has_pattern = any(name in ("-e", "-f", "--regexp", "--file", "--files") for name, _ in given.options)
        paths = [word for i, word in enumerate(given.operands) if i or has_pattern or _is_open(word)]
        chosen = [w._replace(glob=True) for w in given.values("--include -g --glob") if w.text[:1] != "!"]
        return Effects(reads=paths + given.other_values(texts) + chosen)

    return rule


def _is_open(word: Word) -> bool:
    """Whether a word in the place of a pattern could turn into options or paths."""
    return word.dynamic and (word.splits or word.text.lstrip('"')[:1] in "$`")


def _sed(words: list[Word]) -> Effects:
    in_place = [word for word in words if re.match(r"-[nErsuz]*i|--i", word.text)]
    given = Arguments([word for word in words if word not in in_place], "-e --expression -f --file -l")
    if given.has("-f --file"):
        return sensitive("its script is in a file, and may run commands")
    scripts = given.values("-e --expression") or given.operands[:1]
    files = given.operands if given.has("-e --expression") else given.operands[1:]
    effects = Effects(reads=list(files), writes=files + mentioned(in_place) if in_place else [])
    for script in scripts:
        at = 0
        while at < len(script.text):
            command = re.compile(_SED_COMMAND).match(script.text, at)
            if script.dynamic or not command:
                return sensitive("its script may run commands")
            if path := command["path"] or command["out"]:
                (effects.reads if command["file"] in ("r", "R") else effects.writes).append(Word(path))
            at = command.end()
    return effects


def _awk(words: list[Word]) -> Effects:
    given = Arguments(words, "-F -v", stop=True)
    if any(name not in ("-F", "-v") for name, _ in given.options) or not given.operands:
        return sensitive("its program is not in the line, and may run commands")
    program, *files = given.operands
    acts = r"system|getline|ENVIRON|ARGV|@|\bprintf?\b[^\n]*?(?:>(?!=)|(?<!\|)\|(?!\|))"
    code = program.text if "/" in program.text else re.sub(r'"(?:\\.|[^\\"])*"', "", program.text)
    if (
        program.dynamic
        or len(code) > _LONGEST_AWK
        or re.search(acts, re.sub(r"\\\n|(?<=[,(])\s+", " ", code))
    ):
        return sensitive("its program may run commands or open files")
    return Effects(reads=files + given.other_values("-F -v"))


def _query(words: list[Word]) -> Effects:
    words = list(words)
    while at := next((i + 1 for i, w in enumerate(words) if w.text in ("--arg", "--argjson")), 0):
        words[at - 1 : at + 2] = [word for word in words[at : at + 2] if word.splits]
    given = Arguments(words, "--indent -o -p")
    program = (
        given.operands[1:] if given.operands and given.operands[0].text in ("e", "eval") else given.operands
    )
    if program and (
        program[0].dynamic or re.search(r"(?<![.\w\"])(?:\w*env\b|ENV|load|import|include)", program[0].text)
    ):
        return sensitive("its program may read variables or other files")
    files = given.operands if given.has("-f --from-file --slurpfile --rawfile") else program[1:]
    return Effects(reads=files, writes=files if given.has("-i --inplace --in-place") else [])


def _find(words: list[Word]) -> Effects:
    effects, deletes = Effects(), False
    rest = iter(words)
    for word in rest:
        if word.text == "-delete":
            deletes = True
        elif word.text in ("-exec", "-execdir", "-ok", "-okdir"):
            command: list[Word] = []
            for each in rest:
                if each.text == ";" or (each.text == "+" and command[-1:] == [FOUND]):
                    break
                command.append(
                    FOUND._replace(text=each.text, paths=(each.text,)) if "{}" in each.text else each
                )
                command[-1] = FOUND if each.text == "{}" else command[-1]
            effects.runs.append(command)
            effects.risk, effects.reason = "ordinary", "runs a program on what it finds"
        elif word.text in ("-fprint", "-fprint0", "-fprintf", "-fls"):
            effects.writes.append(next(rest, word))
        elif re.fullmatch(r"-i?(?:name|path|regex|wholename)|-printf", word.text):
            value = next(rest, word)
            if value.splits or (any(w.text[:3] in ("-ex", "-ok") for w in words) and "/" not in value.text):
                effects.reads.append(value._replace(glob=True))
        elif word.dynamic or not word.option:
            effects.looks.append(word)
    if deletes:
        effects.risk, effects.reason = "sensitive", DELETES
        effects.writes += effects.looks or [Word(".")]
    return effects


def _fd(words: list[Word]) -> Effects:
    texts = "-e --extension -t --type -E --exclude -d --max-depth"
    given = Arguments(words, texts)
    if given.has("-x -X --exec-batch"):
        return sensitive("runs a program on what it finds")
    paths = [word for i, word in enumerate(given.operands) if i or _is_open(word)]
    return Effects(looks=paths + given.other_values(texts))


def _reader(texts: str = "", output: str = "", unsafe: str = "", second_is_output: bool = False) -> Rule:
    def rule(words: list[Word]) -> Effects:
        given = Arguments(words, f"{texts} {output}")
        if given.has(unsafe):
            return sensitive("has an option that does more than read")
        written = given.values(output) + (given.operands[1:] if second_is_output else [])
        return Effects(reads=given.operands + given.other_values(texts), writes=written)

    return rule


def _copy(words: list[Word]) -> Effects:
    given = Arguments(words, "-t --target-directory -m --mode")
    targets = given.values("-t --target-directory") or given.operands[-1:]
    sources = [word for word in given.operands if word not in targets]
    if any(word.dynamic for word in targets):
        return ordinary("writes files", sources, targets)
    inside = [Word(f"{t.text}/{s.text.rstrip('/').rpartition('/')[2]}") for t in targets for s in sources]
    return ordinary("writes files", sources, targets + inside)


def _link(words: list[Word]) -> Effects:
    given = Arguments(words, "-t --target-directory")
    if not given.has("-s --symbolic") or given.has("-r -t --relative --target-directory"):
        return _copy(words)
    if len(given.operands) != 2 or given.operands[0].dynamic or given.operands[0].text[:1] in "/~":
        return _copy(words)
    target, link = given.operands  # A link's target counts from the link's folder.
    folder = link.text.rpartition("/")[0] or "."
    return ordinary("makes a link", [Word(f"{folder}/{target.text}")], [link])


def _chmod(words: list[Word]) -> Effects:
    if any(
        re.fullmatch(r"[ugoa,+=rwx-]*[+=][rwx]*s[\w,+=-]*|0?[2-7][0-7]{3}|0?777", word.text) for word in words
    ):
        return sensitive("gives away rights")
    return ordinary("changes modes", writes=mentioned(words))


def _tar(words: list[Word]) -> Effects:
    if words and not words[0].option:
        words = [words[0]._replace(text=f"-{words[0].text}"), *words[1:]]
    given = Arguments(words, "-f --file -C --directory --exclude")
    unsafe = """-I -F -P --use-compress-program --to-command --checkpoint-action --remove-files --delete
        --rsh-command --info-script --new-volume-script --absolute-names --recursive-unlink"""
    if given.has(unsafe) or any(":" in archive.text for archive in given.values("-f --file")):
        return sensitive("has an option that deletes, runs a program or reaches outside")
    paths = given.operands + given.other_values("--exclude")
    if given.has("-t --list") and not given.has("-x -c --index-file"):
        return Effects(reads=paths)
    return ordinary("writes files", paths, given.values("-C --directory -f --file"))


def _unzip(words: list[Word]) -> Effects:
    given = Arguments(words, "-d")
    if given.has("-l -p -t -Z") and not given.has("-d"):
        return Effects(reads=given.operands)
    return ordinary("writes files", given.operands, given.values("-d"))


def _date(words: list[Word]) -> Effects:
    given = Arguments(words, "-d --date -r -f -I")
    if given.has("-s --set") or any(not word.text.startswith("+") for word in given.operands):
        return sensitive("sets the clock")
    return Effects(reads=given.other_values("-d --date"))


RULES: dict[str, Rule] = {
    **dict.fromkeys(("grep", "egrep", "fgrep", "zgrep"), _search(_SEARCH_TEXTS)),
    **dict.fromkeys(("rg", "ag"), _search(_RG_TEXTS)),
    **dict.fromkeys(("awk", "gawk", "mawk"), _awk),
    **dict.fromkeys(("jq", "yq"), _query),
    **dict.fromkeys(("fd", "fdfind"), _fd),
    **dict.fromkeys(("cp", "install"), _copy),
    "bat": _reader("-l -r", unsafe="--pager"),
    "chmod": _chmod,
    "date": _date,
    "file": _reader(unsafe="-C --compile"),
    "find": _find,
    "less": _reader(output="-o -O --log-file"),
    "ln": _link,
    "sed": _sed,
    "sort": _reader("-t -k --key --field-separator", "-o --output", "--compress-program"),
    "tar": _tar,
    "tree": _reader("-I -P -L", "-o", "-R"),
    "uniq": _reader("-f -s -w", second_is_output=True),
    "unzip": _unzip,
    "xxd": _reader("-l -s -c -g", second_is_output=True),
}
