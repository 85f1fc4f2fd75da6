"""Programs that run other programs or code: wrappers, shells, interpreters and package managers."""

import re

from warden.policy.shell import filetools, gitcommands, programs
from warden.policy.shell.effects import DELETES, Arguments, Effects, mentioned, ordinary, sensitive
from warden.policy.shell.words import UNKNOWN, NotUnderstood, Word

# The options that take a value, those that take none, and how many operands precede the command.
_WRAPPERS = {
    "builtin": ("", "", 0),
    "busybox": ("", "", 0),
    "command": ("", "-p", 0),
    "exec": ("", "", 0),
    "ionice": ("-c -n", "", 0),
    "nice": ("-n --adjustment", "", 0),
    "nohup": ("", "", 0),
    "setsid": ("", "-f -w", 0),
    "stdbuf": ("-i -o -e", "", 0),
    "time": ("", "-p -v", 0),
    "timeout": ("-s -k --signal --kill-after", "--foreground --preserve-status", 1),
}
_SHELLS = ("bash", "sh", "dash", "zsh", "ksh")
_INTERPRETERS = {"python": "-c", "node": "-e -p --eval --print", "ruby": "-e", "perl": "-e -E", "php": "-r"}
_INTERPRETERS |= {"tsx": "-e", "ts-node": "-e", "lua": "-e", "Rscript": "-e", "sqlite3": ""}
_RISKY_CODE = r"""(?x)
    rmtree|\brm(?:Sync|dir|_rf?|_f)?\b|rmdir|unlink|os\.remove|File\.delete|subprocess|system\b
  | popen|spawn|child_process|\bexec|\beval\b|__import__|socket|urllib|requests|httpx|https?\b|fetch\(
  | environ|getenv|\.env\b|\bENV\b|expanduser|\.home\b|homedir
  | ["'](?:~|\.\./|/(?:etc|home|root|proc|var|usr|tmp)\b)|\.shell|\bDROP\b"""
_RUN = {"uv": "run", "poetry": "run", "pipenv": "run", "pdm": "run", "hatch": "run"}
_RUN |= {"bundle": "exec", "pnpm": "exec", "yarn": "exec"}
_MANAGER_VALUES = "--prefix --filter -F -C --dir --cwd --workspace --directory --project --manifest-path"
_UV_VALUES = "-p --python --package --extra --group"
_RISKY_TARGETS = r"(?:.*:)?(?:install|uninstall|deploy|publish|release|push|upload|destroy|drop)(?:[:_-].*)?"
_TEXT_OPTIONS = ("-k", "-m", "-t", "-run", "--grep", "--testNamePattern")


def effects_of(name: str, words: list[Word], input: list[Word], names_in: bool) -> Effects | None:
    """What the program `name` does, if it is known. `names_in`: its input is names from the project."""
    name = re.sub(r"^(python|pip)[\d.]+$", r"\1", name)
    known = name in programs.TOOLS or name in programs.MANAGERS or name in _INTERPRETERS or name in _SHELLS
    if known and (
        words in ([Word("--version")], [Word("--help")]) or (name, words) == ("python", [Word("-V")])
    ):
        return Effects()
    if name in programs.SENSITIVE:
        effects = sensitive(programs.SENSITIVE[name], reads=mentioned(words))
        if effects.reason == DELETES:
            effects.reads, effects.writes = [], effects.reads
        if name in ("sudo", "doas"):
            effects.runs = [_environment(Arguments(words, "-u -g -p -C -D -h", stop=True).operands)[1]]
        return effects
    if name in _WRAPPERS or name in ("env", "xargs"):
        return _wrapper(name, words, names_in)
    if name in _SHELLS:
        return _shell(words, input)
    if name in _INTERPRETERS:
        return _interpreter(name, words, input)
    if name in programs.MANAGERS:
        return _manager(name, words)
    if name == "git":
        return gitcommands.rule(words)
    if name in filetools.RULES:
        return filetools.RULES[name](words)
    return _builtin(name, words) or _by_table(name, words)


def _by_table(name: str, words: list[Word]) -> Effects | None:
    if name in programs.PRINTERS:
        return Effects(looks=[word for word in words if word.glob and not word.dynamic])
    if name in programs.LOOKERS:
        return Effects(looks=mentioned(words))
    if name in programs.READERS:
        given = Arguments(words, programs.READERS[name])
        return Effects(reads=given.operands + given.other_values(programs.READERS[name]) + _attached(words))
    if name in programs.WRITERS:
        return ordinary("writes files", writes=mentioned(words))
    return tool(words) if name in programs.TOOLS else None


def _attached(words: list[Word]) -> list[Word]:
    return mentioned([word for word in words if re.match(r"-[A-Za-z]+[/~].", word.text)])


def tool(words: list[Word]) -> Effects:
    """One of the project's tools: what it does is the project's business, but for the paths it is given."""
    if any(re.fullmatch(_RISKY_TARGETS, word.text) for word in words):
        return sensitive("installs, publishes or deploys")
    texts = {i + 1 for i, word in enumerate(words) if word.text in _TEXT_OPTIONS}
    paths = [word for i, word in enumerate(words) if i not in texts or word.splits or "/" in word.text]
    return ordinary("runs the project's code or tools", mentioned(paths))


def _builtin(name: str, words: list[Word]) -> Effects | None:
    if name in ("eval", "trap"):
        code = words if name == "eval" else words[:1]
        script = Word(" ".join(word.text for word in code), any(word.dynamic or word.glob for word in code))
        return Effects("sensitive", "runs text as code in this shell", scripts=[script])
    if name in ("source", "."):
        if any(word.dynamic for word in words[:1]):
            raise NotUnderstood("code that is not in the line")
        return tool(words)
    if name in ("printf", "test", "[") and any(word.text.startswith("-v") for word in words[:2]):
        raise NotUnderstood("a variable's name as an argument")
    if name == "read":
        names = Arguments(words, "-d -n -N -p -t -u").operands
        return Effects(sets=[(word.text, Word("")) for word in names])
    if name in ("export", "local", "unset", "declare", "readonly"):
        if any(word.option or word.dynamic or "=" in word.text for word in words):
            return sensitive("prints or redefines variables")
        return Effects(reason="sets variables", sets=[(word.text, Word("")) for word in words])
    if name == "set":
        usual = words and all(re.fullmatch(r"[-+][euxo]+|pipefail|errexit|nounset", w.text) for w in words)
        return Effects() if usual else sensitive("prints variables or changes how the shell reads")
    return None


def _environment(words: list[Word]) -> tuple[list[tuple[str, Word]], list[Word]]:
    count = next((i for i, word in enumerate(words) if "=" not in word.text or word.splits), len(words))
    pairs = [(word.text.partition("="), word) for word in words[:count]]
    return [(name, word._replace(text=value, paths=None)) for (name, _, value), word in pairs], words[count:]


def _wrapper(name: str, words: list[Word], names_in: bool) -> Effects:
    valued, flags, skipped = _WRAPPERS.get(name, ("-u --unset", "-i --ignore-environment", 0))
    if name == "xargs":
        valued, flags = "-I -n -P -L -d -s --max-args --max-procs", "-0 -r -t --null --no-run-if-empty"
    given = Arguments(words, valued, stop=True)
    if name == "command" and given.has("-v -V"):
        return Effects()
    before = words[: len(words) - len(given.operands) + skipped]
    if any(option not in f"{valued} {flags}".split() for option, _ in given.options) or any(
        word.splits and word.paths is None for word in before
    ):
        raise NotUnderstood(f"an unusual option of {name}")
    effects = Effects(transparent=True)
    command = given.operands[skipped:]
    if name == "env":
        effects.sets, command = _environment(command)
        if not command:
            return sensitive(programs.SENSITIVE["printenv"])
    if name == "xargs":
        item = filetools.FOUND if names_in else UNKNOWN
        marks = [word.text for word in given.values("-I")]
        command = [
            item._replace(text=w.text, paths=item.paths and (w.text,))
            if any(m in w.text for m in marks)
            else w
            for w in command or [Word("echo")]
        ] + [item] * (not marks)
    effects.runs = [command]
    return effects


def _shell(words: list[Word], input: list[Word]) -> Effects:
    given = Arguments(words, "-o", stop=True)
    if any(not re.fullmatch(r"-[celnuxos]|--(?:login|norc|noprofile)", name) for name, _ in given.options):
        raise NotUnderstood("an unusual option of a shell")
    if given.has("-c"):
        return Effects(scripts=given.operands[:1], transparent=True)
    if given.operands and not given.has("-s") and not re.match(r"[-+]|/dev/", given.operands[0].text):
        if given.operands[0].dynamic:
            raise NotUnderstood("code that is not in the line")
        return tool(given.operands)
    return Effects(scripts=input or [UNKNOWN], transparent=True)


def _interpreter(name: str, words: list[Word], input: list[Word]) -> Effects:
    inline = _INTERPRETERS[name]
    given = Arguments(words, f"{inline} -m -W -X" if name == "python" else inline, stop=True)
    if name == "python" and (module := given.values("-m")):
        at = next(i for i, word in enumerate(words) if word.option and "m" in word.text)
        command = [module[0], *words[at + 1 + (words[at].text[-1] == "m") :]]
        if module[0].text in ("http.server", "smtplib", "ftplib", "webbrowser"):
            return sensitive("uses the network")
        return Effects("ordinary", "runs the project's code or tools", runs=[command], of_project=True)
    code = given.values(inline) + input + (given.operands[1:] if name == "sqlite3" else [])
    script = given.operands[0] if given.operands and given.operands[0].text != "-" else None
    if (not code and not script) or (script and script.dynamic and not code):
        return sensitive("runs code that is not in the line")
    if any(word.dynamic or re.search(_RISKY_CODE, word.text) for word in code):
        return sensitive("its code may delete, run commands, use the network or read secrets")
    effects = tool([word for word in given.operands + given.other_values(inline) if word not in code])
    if name in ("perl", "ruby") and given.has("-i"):
        effects.writes = given.operands
    return effects


def _manager(name: str, words: list[Word]) -> Effects:
    outer = Arguments([w for w in words if not w.text.startswith("+")], _MANAGER_VALUES, stop=True)
    verb, *rest = outer.operands or [Word("")]
    reads, work = (verbs.split() for verbs in programs.MANAGERS[name])
    places = outer.other_values("--filter -F")
    if name == "yarn" and verb.text == "workspace":
        return _manager(name, rest[1:])
    if name == "uv" and verb.text == "pip":
        return _manager("pip", rest)
    if verb.text == _RUN.get(name):
        inner = Arguments(rest, f"{_MANAGER_VALUES} {_UV_VALUES}", stop=True)
        if not inner.has("-w --with-requirements --with-editable --script --env-file"):
            effects = ordinary("runs the project's code or tools", places + inner.other_values(""))
            effects.runs, effects.of_project = [inner.operands], True
            return effects
    elif any(re.search(r"^(?:https?|npm|jsr):|@(?:latest|v\d)|^(?:-g|--global)$", w.text) for w in words):
        pass
    elif verb.text in reads:
        return Effects(looks=places + mentioned(rest))
    elif verb.text.partition(":")[0] in work and not (verb.text == "init" and Arguments(rest).operands):
        return tool(places + rest)
    elif name == "bun" and re.search(r"\.[cm]?[jt]sx?$", verb.text):
        return tool(words)
    return sensitive("installs, removes or publishes packages, or may")
