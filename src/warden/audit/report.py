"""One session as an HTML page that needs nothing else: no script, no font, no request."""

import html
import os
from collections import Counter
from collections.abc import Iterable, Sequence

from warden.audit import entries, reading
from warden.audit.chain import Entry
from warden.audit.verify import Broken, verify
from warden.base import folders
from warden.base.messages import printable

MOST_ROWS = 5000  # In each table: a browser crawls on more.
_NOTHING_BUT_STYLE = "default-src 'none'; style-src 'unsafe-inline'"


class Html(str):
    """Markup. Any other string is text, and is escaped."""


def _tag(name: str, /, *content: str, **attributes: str) -> Html:
    inside = "".join(part if isinstance(part, Html) else html.escape(printable(part)) for part in content)
    named = "".join(f' {key.rstrip("_")}="{html.escape(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{named}>{inside}</{name}>")


def _section(
    title: str, columns: Sequence[str], rows: Sequence[Sequence[str]], empty: str, total: int = 0
) -> Html:
    head = _tag("thead", _tag("tr", *(_tag("th", column, scope="col") for column in columns)))
    body = _tag("tbody", *(_tag("tr", *(_tag("td", cell) for cell in row)) for row in rows[:MOST_ROWS]))
    parts = [_tag("div", _tag("table", head, body), class_="scroll") if rows else _tag("p", empty)]
    if (more := max(total, len(rows)) - MOST_ROWS) > 0:
        parts.append(_tag("p", f"{more} more are left out here. `warden log --session ID` shows them."))
    return _tag("section", _tag("h2", title), *parts, id=title.lower())


def _badge(verdict: str) -> str:
    return verdict and _tag("span", verdict, class_=f"badge {'allow' if verdict == 'allow' else 'deny'}")


class _Tally:
    """All that the page says, gathered in one pass."""

    def __init__(self, session: Iterable[Entry]) -> None:
        self.start: Entry = {}
        self.end: Entry = {}
        self.count = self.questions = 0
        self.timeline: list[tuple[str, ...]] = []
        self.blocks: Counter[tuple[str, str, str]] = Counter()
        self.hosts: dict[str, Counter[str]] = {}
        self.changes: dict[str, dict[str, None]] = {}
        for entry in session:
            self._add(entry)

    def short(self, text: str) -> str:
        project = self.start.get("project")
        return text.replace(f"{project}/", "") if project else text

    def _add(self, entry: Entry) -> None:
        if entry["event"] == "session" and entry.get("phase") == "end":
            self.end = entry
        elif not self.start or (entry["event"] == "session" and entry.get("phase") == "start"):
            self.start = entry
        verdict, subject, cause = (
            entries.verdict(entry),
            self.short(entries.subject(entry)),
            entries.cause(entry),
        )
        self.count += 1
        self.questions += "answer" in entry
        if self.count <= MOST_ROWS:
            when = _tag("time", entries.local_time(entry)[11:], datetime=entry["time"])
            self.timeline.append((when, entry["event"], _badge(verdict), _tag("code", subject), cause))
        if verdict == "deny":
            self.blocks[subject, cause, str(entry.get("hint", ""))] += 1
        if entry.get("host") and (verdict == "deny" or entry["event"] == "connection"):
            self.hosts.setdefault(entries.host(entry), Counter())[verdict] += 1
        if entry["event"] == "change":
            path = self.short(" → ".join(entries.paths(entry)))
            self.changes.setdefault(path, {})[str(entry.get("change", "change"))] = None


def _header(session: str, tally: _Tally, integrity: str) -> Html:
    code = f", exit code {tally.end['exit_code']}" if "exit_code" in tally.end else ""
    facts = {
        "Command": _tag("code", entries.command(tally.start)),
        "Project": _tag("code", folders.tilde(str(tally.start.get("project", "")))),
        "Started": entries.local_time(tally.start),
        "Ended": entries.local_time(tally.end) + code if tally.end else "still running, or killed",
        "Audit log": integrity,
    }
    figures = (
        ("blocks", tally.blocks.total(), "Blocked"),
        ("timeline", tally.questions, "Questions"),
        ("hosts", sum(bool(counts["allow"]) for counts in tally.hosts.values()), "Hosts allowed"),
        ("changes", len(tally.changes), "Files changed"),
    )
    return _tag(
        "header",
        _tag("h1", "Warden session ", _tag("code", session)),
        _tag("dl", *(Html(_tag("dt", name) + _tag("dd", fact)) for name, fact in facts.items())),
        _tag("nav", *(_tag("a", _tag("b", str(n)), label, href=f"#{to}") for to, n, label in figures)),
    )


def render(log: reading.Snapshot, session: str) -> str:
    wanted = entries.Filter(session)
    tally = _Tally(filter(wanted.admits, reading.oldest_first(log, wanted.clues())))
    try:
        verify(log)
        integrity: str = "hash chain intact"
    except Broken as broken:
        integrity = _tag("span", broken.message, class_="badge deny")
    blocks = [
        (_tag("code", subject), str(times), cause, _tag("code", hint))
        for (subject, cause, hint), times in tally.blocks.items()
    ]
    hosts = [(_tag("code", host), str(n["allow"]), str(n["deny"])) for host, n in sorted(tally.hosts.items())]
    changes = [(_tag("code", path), ", ".join(kinds)) for path, kinds in sorted(tally.changes.items())]
    main = _tag(
        "main",
        _section("Blocks", ("What", "Times", "Why", "What to do"), blocks, "Nothing was blocked."),
        _section("Hosts", ("Host", "Allowed", "Refused"), hosts, "No host was tried."),
        _section("Changes", ("File", "Change"), changes, "No file was changed."),
        _section("Timeline", ("Time", "Event", "Verdict", "What", "Why"), tally.timeline, "", tally.count),
    )
    with open(os.path.join(os.path.dirname(__file__), "report.css"), encoding="utf-8") as file:
        style = _tag("style", Html(file.read()))
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_NOTHING_BUT_STYLE}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{_tag('title', f'Warden session {session}')}\n{style}</head>\n"
        f"{_tag('body', _header(session, tally, integrity), main)}</html>\n"
    )
