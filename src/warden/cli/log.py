"""`warden log`."""

import itertools
import sys
from collections.abc import Iterable

import click
import msgspec

from warden.audit import chain, entries, reading
from warden.audit.chain import Entry
from warden.audit.entries import Filter
from warden.audit.verify import verify
from warden.base.messages import printable, say

PAGE = 50
_COLOURS = {"deny": "red", "allow": "green"}


def _line(entry: Entry) -> str:
    verdict, cause = entries.verdict(entry), entries.cause(entry)
    start = printable(f"{entries.local_time(entry)}  {entry['session']}  {entry['event']:<10}")
    end = printable(entries.subject(entry) + (f"  ({cause})" if cause else ""))
    return f"{start}  {click.style(printable(f'{verdict:<5}'), _COLOURS.get(verdict))}  {end}"


def _json(entry: Entry) -> str:
    text = msgspec.json.encode(entry).decode()
    if text.isprintable():
        return text
    import json  # Escapes all that is not ASCII, so nothing in it can steer a terminal.

    return json.dumps(entry, separators=(",", ":")).replace("\x7f", "\\u007f")


def _selected(log: reading.Snapshot, wanted: Filter, count: int | None) -> Iterable[Entry]:
    if count is None and not wanted.since:
        return filter(wanted.admits, reading.oldest_first(log, wanted.clues()))
    recent = itertools.takewhile(
        lambda e: e["time"] >= wanted.since, reading.newest_first(log, wanted.clues())
    )
    return reversed(list(itertools.islice(filter(wanted.admits, recent), count)))


@click.command()
@click.option(
    "-n", "--lines", "count", type=click.IntRange(0, 10**15), metavar="N", help="Only the last N entries."
)
@click.option("--all", "everything", is_flag=True, help=f"Every entry, not the last {PAGE}.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing entries as they are written.")
@click.option(
    "--json", "as_json", is_flag=True, help="One JSON object a line; all of them, unless -n or -f is given."
)
@click.option("--session", default="", metavar="ID", help="A session's id, either end of it, or `last`.")
@click.option(
    "--event", "events", multiple=True, metavar="NAME", help="Such as decision, connection or change."
)
@click.option("--verdict", type=click.Choice(["allow", "deny", "ask"]), help="`ask`: what was put to you.")
@click.option("--door", type=click.Choice(["view", "proxy", "hook", "acp"]), help="Where it happened.")
@click.option("--host", default="", metavar="GLOB", help="Entries about this host.")
@click.option("--path", default="", metavar="TEXT", help="Entries about a path that holds this text or glob.")
@click.option("--since", default="", metavar="TIME", help="Such as 30m, 2d or 2027-01-31T09:00.")
@click.option("--verify", "check", is_flag=True, help="Check the whole hash chain. Exits 1 if it is broken.")
def command(
    count: int | None,
    everything: bool,
    follow: bool,
    as_json: bool,
    session: str,
    events: tuple[str, ...],
    verdict: str | None,
    door: str | None,
    host: str,
    path: str,
    since: str,
    check: bool,
) -> None:
    """Show the audit log: questions, refusals, connections, changed files and editor actions.

    \b
    Examples:
      warden log --session last --verdict deny
      warden log --follow --door proxy
      warden log --since 2d --json
      warden log --verify
    """
    folder, show = chain.default_folder(), _json if as_json else _line
    paged = count is None and not everything and (follow or not (as_json or session or since))
    with reading.snapshot(folder) as log:
        if check:
            total, digest = verify(log)
            text = f"intact: {total} entries, the newest with hash {digest}"
            click.echo(_json({"intact": True, "entries": total, "hash": digest}) if as_json else text)
            return
        session = session and reading.find_session(log, session)
        wanted = Filter(
            session, events, verdict or "", door or "", host, path, since and entries.parse_time(since)
        )
        shown = 0
        for entry in _selected(log, wanted, PAGE if paged else count):
            click.echo(show(entry))
            shown += 1
        newest = reading.newest(log)
    if log.damaged:
        say("left out lines of the audit log that are damaged", "`warden log --verify` names the first")
    if follow:
        try:
            for entry in filter(wanted.admits, reading.follow(folder, newest)):
                click.echo(show(entry))
        except KeyboardInterrupt:
            sys.exit(130)
    elif not shown and count != 0 and not (as_json or log.damaged):
        say("no entry matches" if newest else "the audit log is empty")
    elif paged and shown == PAGE:
        say(f"these are the last {PAGE} entries; --all shows every one")
