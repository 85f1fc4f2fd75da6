"""From a line of bash to its commands and the order they run in.

tree-sitter is built for editors, where a near miss does no harm. It overlooks backquotes in
here-documents, splits a word at a continued line and gives a command's later arguments to its
redirect. So each place where it is known to differ from bash is checked against the text.
"""

import re
from functools import cache
from typing import Literal, NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from warden.policy.shell import programs, words
from warden.policy.shell.words import NotUnderstood, Word

LONGEST_LINE = 100_000
MOST_OPERATORS = 4_000  # Of | ( ) < and $. The parser needs quadratic time for some runs of them.
DEEPEST_NESTING = 48

_EXPANSIONS = ("simple_expansion", "expansion", "command_substitution", "process_substitution")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_GROUPS = "program compound_statement do_group if_statement elif_clause else_clause negated_command"
_PLAIN_EXPANSION = r"(?s)\$\{#?(?:\w+(?:\[[@*\d]\])?|[@*?#])(?:(?::?[-+?]|[#%/^,])[^'\"\\]*|(?::\d+){1,2})?\}"


class Redirect(NamedTuple):
    operator: str
    target: Word


class Command(NamedTuple):
    words: list[Word]
    assignments: list[tuple[str, Word]]
    redirects: list[Redirect]
    input: list[Word]  # Here-documents and here-strings.


class Group(NamedTuple):
    kind: Literal["sequence", "and", "or", "pipeline", "subshell", "loop"]
    steps: list["Command | Group"]


Step = Command | Group


class Script(NamedTuple):
    step: Step
    variables: set[str]  # Those that it expands.


@cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())


def parse(line: str) -> Script:
    if len(line) > LONGEST_LINE:
        raise NotUnderstood(f"more than {LONGEST_LINE:,} characters")
    if sum(map(line.count, "|()<$")) > MOST_OPERATORS:
        raise NotUnderstood(f"more than {MOST_OPERATORS:,} operators")
    if re.search(r"[\x00-\x08\x0b-\x1f\x7f]", line):
        raise NotUnderstood("a control character")
    # To bash all beyond ASCII is a letter of a word. This also makes offsets count characters.
    # The dash in `python - <<END` is one too, which the parser would drop.
    letters = re.sub(r"[^\x00-\x7f]|(?<= )-(?= +<<)", "%", line)
    root = Parser(_language()).parse(letters.encode()).root_node
    if root.has_error:
        raise NotUnderstood("a syntax error")
    reader = _Reader(line)
    return Script(reader.step(root, 0), reader.variables)


def commands(step: Step) -> list[Command]:
    return [step] if isinstance(step, Command) else [each for sub in step.steps for each in commands(sub)]


class _Reader:
    def __init__(self, source: str) -> None:
        self.source = source
        self.variables: set[str] = set()
        self.values: dict[int, tuple[str, ...]] = {}
        self.bound: dict[str, tuple[str, ...]] = {"PWD": (".",), "HOME": ("~",), "?": ("0",), "$": ("0",)}

    def text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte]

    def step(self, node: Node, depth: int) -> Step:
        if depth > DEEPEST_NESTING:
            raise NotUnderstood(f"more than {DEEPEST_NESTING} levels of nesting")
        kind = node.type
        if kind in ("command", "declaration_command", "unset_command", "variable_assignments"):
            return self.command(node.children, depth)
        if kind in ("variable_assignment", "file_redirect"):
            return self.command([node], depth)
        if kind == "redirected_statement":
            return self.redirected(node, depth)
        if kind == "for_statement":
            return self.loop(node, depth)
        if kind in ("test_command", "case_statement", "case_item"):
            return self.condition(node, depth)
        if kind == "comment" and not self.source[node.start_byte - 1 : node.start_byte].strip(" \t\n;&|("):
            return Group("sequence", [])
        if kind == "list":
            step = self.step(node.named_children[-1], depth + 1)
            operator = next(child.type for child in node.children if not child.is_named)
            first = self.step(node.named_children[0], depth + 1)
            return Group("and" if operator == "&&" else "or", [first, step])
        if (
            self.text(node).startswith("((")
            or kind not in f"{_GROUPS} pipeline subshell while_statement".split()
        ):
            raise NotUnderstood(f"a {kind.replace('_', ' ')}")
        steps = self.body(node, depth)
        if kind == "pipeline":
            return Group("pipeline", steps)
        if kind == "subshell":
            return Group("subshell", steps)
        return Group("loop" if kind == "while_statement" else "sequence", steps)

    def body(self, node: Node, depth: int) -> list[Step]:
        steps = []
        for child in node.named_children:
            steps.append(self.step(child, depth + 1))
            if child.next_sibling and child.next_sibling.type == "&":
                steps[-1] = Group("subshell", [steps[-1]])
        return steps

    def redirected(self, node: Node, depth: int) -> Step:
        """The parser hangs a redirect on a whole list or pipeline; bash gives it to the last command."""
        body = node.child_by_field_name("body")
        redirects = [child for child in node.children if child != body]
        return self.attach(body, redirects, depth + 1) if body else self.command(redirects, depth)

    def attach(self, node: Node, redirects: list[Node], depth: int) -> Step:
        if node.type == "command":
            return self.command([*node.children, *redirects], depth)
        if node.type not in ("list", "pipeline", "negated_command") or depth > DEEPEST_NESTING:
            alone = self.command(redirects, depth)
            if any(each.words for each in commands(alone)):
                raise NotUnderstood("words after a redirect")
            return Group("sequence", [alone, self.step(node, depth)])
        *others, last = node.named_children
        steps = [*(self.step(each, depth + 1) for each in others), self.attach(last, redirects, depth + 1)]
        if node.type == "pipeline":
            return Group("pipeline", steps)
        return Group("and" if node.children[1].type == "&&" else "or", steps)

    def command(self, nodes: list[Node], depth: int) -> Step:
        command = Command([], [], [], [])
        before: list[Step] = []
        after: list[Step] = []
        spans = self.spans(self.tokens(nodes, command, before, after, depth))
        for span in spans:
            first = span[0]
            if first.type == "variable_assignment":
                command.assignments.append(self.assignment(span, before, depth))
            elif first.type in _REDIRECTS:
                self.redirect(span, command, before, depth)
            else:
                command.words.extend(self.words(span, before, depth))
        if not before and not after:
            return command
        return Group("sequence", [*before, command, *after])

    def tokens(
        self, nodes: list[Node], command: Command, before: list[Step], after: list[Step], depth: int
    ) -> list[Node]:
        """The nodes, with what a redirect wrongly swallowed put back beside it."""
        found: list[Node] = []
        for node in nodes:
            if node.type == "file_redirect":
                found += [node, *node.children_by_field_name("destination")]
            elif node.type == "herestring_redirect":
                found += [node, node.named_children[-1]]
            elif node.type == "heredoc_redirect":
                command.input.append(self.here_document(node, before, depth))
                for child in node.named_children:
                    if child.type == "pipeline" or child == node.child_by_field_name("right"):
                        after.append(self.step(child, depth + 1))
                    elif child.type == "heredoc_start":
                        found += [node, child]
                    elif child.type not in ("heredoc_body", "heredoc_end", "file_descriptor"):
                        found += self.tokens([child], command, before, after, depth)
            else:
                found.append(node)
        return found

    def spans(self, nodes: list[Node]) -> list[list[Node]]:
        """The nodes of each word. A redirect leads the nodes of its target."""
        spans: list[list[Node]] = []
        for node in nodes:
            last = spans[-1][-1] if spans else None
            gap = self.source[last.end_byte : node.start_byte].replace("\\\n", "") if last else " "
            if gap.strip(" \t"):
                raise NotUnderstood("a command that the parser may have misread")
            if last and (node.start_byte < last.end_byte or (not gap and node.type not in _REDIRECTS)):
                spans[-1].append(node)
            else:
                spans.append([node])
        return spans

    def words(self, nodes: list[Node], before: list[Step], depth: int) -> list[Word]:
        for node in nodes:
            self.expansions(node, before, depth)
        return words.read(nodes, self.source, self.values)

    def assignment(self, span: list[Node], before: list[Step], depth: int) -> tuple[str, Word]:
        name, value = span[0].children[0], span[0].children[2:] + span[1:]
        if name.type != "variable_name" or not re.fullmatch(r"(?a)[A-Za-z_]\w*", self.text(name)):
            raise NotUnderstood("an assignment to an element")
        if self.text(name) in self.bound:
            raise NotUnderstood(f"a new value for ${self.text(name)}")
        if value and value[0].start_byte != span[0].children[1].end_byte:
            raise NotUnderstood("an assignment that the parser may have misread")
        given = self.words(value, before, depth) if value else [Word("")]
        return self.text(name), given[0] if len(given) == 1 else words.UNKNOWN

    def redirect(self, span: list[Node], command: Command, before: list[Step], depth: int) -> None:
        if span[0].type == "heredoc_redirect":
            return
        operator = next(child.type for child in span[0].children if not child.is_named)
        targets = self.words(span[1:], before, depth) if span[1:] else []
        if operator == "<<<":
            command.input.extend(targets)
        elif operator in (">&-", "<&-"):
            command.words.extend(targets)
        elif not (operator in (">&", "<&") and all(re.fullmatch(r"\d+-?|-", each.text) for each in targets)):
            command.redirects.extend(Redirect(operator, target) for target in targets)

    def here_document(self, node: Node, before: list[Step], depth: int) -> Word:
        parts = {child.type: child for child in node.children}
        marker = re.fullmatch(r"""(['"]?)(\\?)([\w.-]+)\1""", self.text(parts["heredoc_start"]))
        start = self.source.find("\n", parts["heredoc_body"].prev_sibling.end_byte) + 1  # type: ignore[union-attr]
        indent = r"\t*" if "<<-" in parts else ""
        end = marker and re.compile(rf"(?m)^{indent}{re.escape(marker[3])}$").search(self.source, start)
        if not marker or not end or end.end() != parts["heredoc_end"].end_byte:
            raise NotUnderstood("a here-document that the parser may have misread")
        body = self.source[start : end.start()]
        if marker[1] or marker[2] or not re.search(r"[$`\\]", body):
            return Word(body)
        inner = [child for child in parts["heredoc_body"].named_children if child.type != "heredoc_content"]
        for child in inner:
            self.expansions(child, before, depth)
            self.plain(self.source[start : child.start_byte])
            start = child.end_byte
        self.plain(self.source[start : end.start()])
        return Word(body, dynamic=True)

    def plain(self, text: str) -> None:
        """Text in which the parser saw no expansion."""
        bare = re.sub(r"\\[^\n]", "", text)
        self.variables.update(re.findall(r"\$(\w+)", bare))
        if re.search(r"`|\$[({[]|[<>]\(|\\\n", bare):
            raise NotUnderstood("a substitution that the parser overlooked")

    def expansions(self, node: Node, before: list[Step], depth: int) -> None:
        """Add the commands that expanding `node` runs, and note what each expansion may give."""
        text = self.text(node).lstrip()
        if depth > DEEPEST_NESTING:
            raise NotUnderstood(f"more than {DEEPEST_NESTING} levels of nesting")
        if node.type == "arithmetic_expansion" or (text.startswith("$((") and node.type in _EXPANSIONS):
            if not re.fullmatch(r"\$\(\([\d\s+*/%()<>=!&|^-]*\)\)", text):
                raise NotUnderstood("arithmetic on variables, whose values can run commands")
        elif node.type in ("command_substitution", "process_substitution"):
            if text.startswith(("`", "$`")) and re.search(r"[\\`]", text.lstrip("$")[1:-1]):
                raise NotUnderstood("escapes between backquotes")
            step = Group("subshell", self.body(node, depth))
            before.append(step)
            if node.type == "process_substitution" or programs.lists_names([c.words for c in commands(step)]):
                self.values[node.id] = ("name",)
        else:
            if node.type == "expansion" and not re.fullmatch(_PLAIN_EXPANSION, text):
                raise NotUnderstood("an expansion that can run commands")
            if node.type in _EXPANSIONS:
                self.variables.update(re.findall(r"\$\{?(\w+)", text))
                if (name := text.strip("${}")) in self.bound:
                    self.values[node.id] = self.bound[name]
            elif node.type in ("word", "regex", "extglob_pattern") and not node.named_children:
                self.plain(text)
            for child in node.named_children:
                self.expansions(child, before, depth + 1)

    def loop(self, node: Node, depth: int) -> Step:
        before: list[Step] = []
        name = self.text(node.named_children[0])
        spans = self.spans(node.children_by_field_name("value"))
        given = [word for span in spans for word in self.words(span, before, depth)]
        if name in self.bound:
            raise NotUnderstood(f"a new value for ${name}")
        values = [value for word in given for value in (word.paths or " " if word.dynamic else [word.text])]
        reassigned = re.search(
            r"\b(?:read|printf -v|mapfile|readarray|getopts|source|eval)\b", self.text(node)
        )
        if values and not reassigned and not any(re.search(r"^-|\s", value) for value in values):
            self.bound[name] = tuple(values)
        body = self.step(node.named_children[-1], depth + 1)
        self.bound.pop(name, None)
        return Group("sequence", [*before, Command([], [(name, Word(""))], [], []), Group("loop", [body])])

    def condition(self, node: Node, depth: int) -> Step:
        """A test or a case: its operands make a `test` command."""
        steps: list[Step] = []
        operands = [Word("test")]
        waiting = node.named_children[::-1]
        while waiting:
            child = waiting.pop()
            if child.type.endswith("_expression") and child.type != "brace_expression":
                if self.text(node)[:2] != "[[" and any(c.type[0] in "<>|&" for c in child.children):
                    raise NotUnderstood("a redirect in a test")
                waiting += child.named_children[::-1]
            elif child.type in ("regex", "extglob_pattern"):
                self.plain(self.text(child))
            elif node.type == "test_command" or child in node.children_by_field_name("value"):
                operands += self.words([child], steps, depth + 1)
            else:
                steps.append(self.step(child, depth + 1))
        if node.type != "test_command":
            return Group("sequence", steps)
        if "\n" in self.text(node):
            raise NotUnderstood("a test over several lines")
        counts = re.match(r"\[\[.*\s-(?:eq|ne|lt|le|gt|ge|v)\s", self.text(node))
        if counts and not all(re.fullmatch(r"test|-\w\w|\d+|\$[?#]", word.text) for word in operands):
            raise NotUnderstood("arithmetic on variables, whose values can run commands")
        return Group("sequence", [*steps, Command(operands, [], [], [])])
