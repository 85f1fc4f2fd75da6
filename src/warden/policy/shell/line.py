"""Judging a whole line: each command in it, in every folder that it might run in."""

import posixpath
import re
import shlex

from msgspec import Struct

from warden.policy.shell import places, programs, runners, syntax
from warden.policy.shell.effects import DELETES, DISCARDS, RISKS, Effects, Risk, ordinary, sensitive
from warden.policy.shell.syntax import Command, Step
from warden.policy.shell.words import NotUnderstood, Word

MOST_COMMANDS = 500
MOST_WORDS = 1000
DEEPEST_WRAPPING = 8
_MOST_FOLDERS = 16
_SYSTEM_FOLDERS = ("/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin")
_SECRET_VARIABLE = (
    r"(?i)secret|token|passw|credential|api_?key|(?:^|_)(?:key|auth|dsn|pat)(?:_|$)|database_url"
)
_STEERING_VARIABLE = r"""(?x)
    PATH|path|HOME|PWD|CDPATH|IFS|ENV|SHELL|PS4|PROMPT_COMMAND|GLOBIGNORE|EDITOR|VISUAL|LESS\w+|\w*PAGER
  | (?:LD|DYLD|BASH|GIT|SSH|SUDO|RIPGREP|TAR|NPM_CONFIG|npm_config|PIP|UV)_\w+
  | XDG_\w+|BASHOPTS|SHELLOPTS|\w*(?i:_proxy)"""
_HARMLESS_VARIABLE = r"LC_\w+|LANG|TZ|NO_COLOR|TERM|COLUMNS|CI|[a-z_][a-z0-9_]*"
_HARMLESS_SETTING = r"""(?x) (?:GIT_)?PAGER=(?:cat)? | GIT_(?:SEQUENCE_)?EDITOR=(?:true|:) | IFS=
  | GIT_(?:AUTHOR|COMMITTER)_.*"""

Folders = frozenset[str]


class Part(Struct, frozen=True):
    text: str  # The command with its variables and redirects, quoted in one standard way.
    risk: Risk
    reason: str
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    bare: str = ""  # The program's name, without its folder, and the arguments.
    deletes: bool = False


class Line(Struct, frozen=True):
    risk: Risk
    reason: str
    parts: tuple[Part, ...]
    understood: bool  # If not, it may run more than `parts`.


def analyse(line: str, *, project: str, home: str, cwd: str = "") -> Line:
    """The parts of a line and its class, which is that of its worst part."""
    judge = _Judge(project, home)
    judge.script(Word(line), frozenset([cwd or project]), 0)
    worst = max(judge.parts, key=lambda part: RISKS.index(part.risk), default=None)
    if worst is None:
        return Line("read-only", "does nothing", (), True)
    return Line(worst.risk, worst.reason, tuple(judge.parts), judge.understood)


def _spelled(words: list[Word]) -> list[str]:
    return [word.text if word.dynamic or word.glob else shlex.quote(word.text) for word in words]


class _Judge:
    def __init__(self, project: str, home: str) -> None:
        self.project, self.home = project, home
        self.parts: list[Part] = []
        self.understood = True
        self.budget = MOST_COMMANDS

    def give_up(self, text: str, cause: object) -> None:
        self.understood = False
        self.parts.append(Part(text, "sensitive", f"not understood: {cause}", bare=text))

    def script(self, code: Word, folders: Folders, depth: int) -> None:
        try:
            if code.dynamic:
                raise NotUnderstood("code that is not in the line")
            script = syntax.parse(code.text)
            self.step(script.step, folders, depth, False)
        except NotUnderstood as cause:
            self.give_up(code.text, cause)
            return
        for name in sorted(script.variables):
            if not name.islower() and re.search(_SECRET_VARIABLE, name):
                self.parts.append(Part(f"${name}", "sensitive", "uses a variable that may hold a secret"))

    def step(self, step: Step, folders: Folders, depth: int, names_in: bool) -> tuple[Folders, Folders]:
        """Where the shell may be after the step: if it succeeded, and in any case."""
        if isinstance(step, Command):
            moved = self.command(step, folders, depth, names_in)
            if len(folders | moved) > _MOST_FOLDERS:
                raise NotUnderstood("too many changes of folder")
            return moved, folders | moved
        succeeded = anywhere = folders
        for index, each in enumerate(step.steps):
            if step.kind == "pipeline":
                sources = step.steps[:index]
                commands = [source.words for source in sources if isinstance(source, Command)]
                named = len(commands) == len(sources) < 8 and programs.lists_names(commands)
                anywhere |= self.step(each, folders, depth, named)[1]  # Zsh stays where the last one went.
                continue
            succeeded, reached = self.step(each, succeeded if step.kind == "and" else anywhere, depth, False)
            anywhere |= reached
        if step.kind == "loop" and anywhere != folders:
            arguments = (
                w.text for c in syntax.commands(step) if c.words[:1] == [Word("cd")] for w in c.words
            )
            if any(".." in argument for argument in arguments):
                raise NotUnderstood("a loop that climbs folders")
        if step.kind == "subshell":
            return folders, folders
        return (succeeded if step.kind == "and" else anywhere), anywhere

    def command(
        self, command: Command, folders: Folders, depth: int, names_in: bool, of_project: bool = False
    ) -> Folders:
        self.budget -= 1
        if self.budget < 0 or depth > DEEPEST_WRAPPING:
            raise NotUnderstood(
                f"more than {MOST_COMMANDS} commands, or {DEEPEST_WRAPPING} within each other"
            )
        try:
            effects = self.effects(command, names_in and not (command.input or command.redirects), of_project)
        except NotUnderstood as cause:
            self.give_up(" ".join(_spelled(command.words)), cause)
            return folders
        inner = folders
        if effects.folder:
            effects.looks.append(Word("."))
            inner = frozenset(places.resolve(effects.folder, folders, self.home) or ["/"])
        part = self.part(command, effects, folders, inner)
        adds = command.assignments or effects.sets or command.redirects or part.risk != "read-only"
        if adds or (command.words and not effects.transparent):
            self.parts.append(part)
        for code in effects.scripts:
            self.script(code, inner, depth + 1)
        for words in filter(None, effects.runs):
            wrapped = Command(words, [], [], command.input)
            if self.command(wrapped, inner, depth + 1, False, effects.of_project) != inner:
                raise NotUnderstood("a wrapped change of folder")
        return inner if command.words[:1] in ([Word("cd")], [Word("pushd")]) else folders

    def effects(self, command: Command, names_in: bool, of_project: bool) -> Effects:
        if not command.words:
            return Effects(reason="sets a variable")
        if len(command.words) > MOST_WORDS:
            raise NotUnderstood(f"more than {MOST_WORDS:,} words in a command")
        program, *arguments = command.words
        if program.dynamic or (program.glob and program.text != "["):
            raise NotUnderstood("the program's name is not in the line")
        if program.text in ("cd", "pushd"):
            plain = len(arguments) == 1 and not arguments[0].text.startswith(("-", "+"))
            return Effects(folder=arguments[0] if plain else Word("~"))
        if program.text in ("export", "local", "declare", "readonly") and not arguments + command.assignments:
            return sensitive(programs.SENSITIVE["printenv"])
        folder, name = posixpath.split(program.text)
        effects = runners.effects_of(name, arguments, command.input, names_in)
        if folder and folder not in _SYSTEM_FOLDERS:
            # Its name promises nothing, though it may give a warning.
            effects = effects or runners.tool(arguments)
            effects.looks.append(program)
            if effects.risk == "read-only":
                effects.risk, effects.reason = "ordinary", "runs the project's code or tools"
        if effects is None:
            return runners.tool(arguments) if of_project else sensitive("is not a program that Warden knows")
        return effects

    def part(self, command: Command, effects: Effects, outer: Folders, inner: Folders) -> Part:
        findings = [effects]
        touched: dict[str, list[str]] = {"look": [], "read": [], "write": []}
        uses = [(w, "look", inner) for w in effects.looks] + [(w, "read", inner) for w in effects.reads]
        uses += [(word, "write", inner) for word in effects.writes]
        uses += [(r.target, "write" if ">" in r.operator else "read", outer) for r in command.redirects]
        for name, value in command.assignments + effects.sets:
            setting = f"{name}={value.text}"
            if re.fullmatch(_HARMLESS_SETTING, setting) and not value.dynamic:
                continue
            if re.fullmatch(_STEERING_VARIABLE, name) or not name.isidentifier():
                findings.append(sensitive(f"${name} decides which code runs"))
            elif not re.fullmatch(_HARMLESS_VARIABLE, name):
                findings.append(ordinary("sets a variable that programs may obey"))
                uses += [(value, "look", outer)] if command.words else []
        for word, use, folders in uses:
            paths = places.resolve(word, folders, self.home)
            if paths is None:
                findings.append(sensitive("only running it would tell which path it touches"))
            for path in paths or ():
                touched[use].append(path)
                options = {"glob": word.glob, "content": use != "look", "writing": use == "write"}
                if objection := places.objection(path, self.project, **options):
                    findings.append(sensitive(objection))
                elif use == "write":
                    findings.append(ordinary("writes a file in the project"))
        worst = max(findings, key=lambda finding: RISKS.index(finding.risk))
        spelled = _spelled(command.words)
        variables = [f"{name}={_spelled([value])[0]}" for name, value in command.assignments]
        redirects = [f"{r.operator} {_spelled([r.target])[0]}" for r in command.redirects]
        exported = spelled[:1] == ["export"]
        text = " ".join((spelled + variables if exported else variables + spelled) + redirects)
        bare = " ".join([posixpath.basename(word.text) for word in command.words[:1]] + spelled[1:])
        reads, writes = (tuple(dict.fromkeys(touched[use])) for use in ("read", "write"))
        return Part(
            text, worst.risk, worst.reason, reads, writes, bare, effects.reason in (DELETES, DISCARDS)
        )
