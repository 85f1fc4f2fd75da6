"""`warden sessions`."""

import time
from typing import Any

import click

from warden.base.folders import tilde
from warden.base.messages import printable, say
from warden.cli._sessions import chosen, session_id, this_project

_NAMED = 4


@click.command("sessions")
@session_id
@click.option("--all", "everywhere", is_flag=True, help="Of every project.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(session: str | None, everywhere: bool, as_json: bool) -> None:
    """List the sessions that changed this project, or have changes waiting.

    With an ID, list the checkpoints of that session, for `warden diff --to` and `warden undo --to`.

    \b
    Examples:
      warden sessions
      warden sessions 20270102-093000-4f2a
      warden sessions --all --json
    """
    if session:
        _list_checkpoints(session, as_json)
        return
    project = this_project()
    from warden.changes import listing

    rows = [
        {
            "id": record.id,
            "started": _local(record.started),
            "state": listing.state_of(record),
            "staged": record.staged,
            "landed": listing.landed(record),
            "exit_code": record.exit_code,
            "program": record.program,
            "project": record.root,
        }
        for record in (listing.everywhere() if everywhere else listing.of_project(project))
    ]
    if as_json:
        import json

        click.echo(json.dumps(rows, indent=2))
    elif not rows:
        say("no sessions")
    else:
        click.echo(f"{'ID':22}{'STATE':14}{'STAGED':>7}{'LANDED':>8}  PROGRAM")
        for row in rows:
            where = f"  in {tilde(str(row['project']))}" if row["project"] != project else ""
            line = f"{row['id']:22}{row['state']:14}{row['staged']:>7}{row['landed']:>8}  {row['program']}"
            click.echo(printable(line + where))


def _local(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def _list_checkpoints(session: str, as_json: bool) -> None:
    record = chosen(session)
    import json

    from warden.changes import timeline
    from warden.changes.recording import conclusion
    from warden.changes.undoing import history_choice
    from warden.session.reopen import hider

    changes = conclusion.current(record)
    standing = {span.id for span in changes.standing()} | {move.id for move in changes.standing_moves()}
    points, hide = timeline.points(record, changes), hider(record)
    commits = history_choice.by_checkpoint(record, changes, points)
    rows: list[dict[str, Any]] = [
        {
            "number": point.number,
            "time": _local(point.time),
            "cause": "now" if (point.cause, record.state) == ("end", "open") else point.cause,
            "files": timeline.files(record, point),
            "commits": [note.text(hide) for note in commits[point.number]],
            "undone": bool(point.number)
            and standing.isdisjoint([s.id for s in point.spans] + [m.id for m in point.moves]),
        }
        for point in points
    ]
    if as_json:
        click.echo(json.dumps({"id": record.id, "checkpoints": rows}, indent=2))
        return
    click.echo(f"{'CHECKPOINT':12}{'TIME':21}{'AT':8}CHANGES THAT LED TO IT")
    for row in rows:
        files, more = row["files"][:_NAMED], len(row["files"]) - _NAMED
        names = ", ".join(files) + (f" and {more:,} more" if more > 0 else "")
        mark = "(undone) " if row["undone"] else ""
        line = f"{row['number']:<12}{row['time']:21}{row['cause']:8}{mark}{names}"
        click.echo(printable(line.rstrip()))
        for commit in row["commits"]:
            click.echo(printable(f"{'':41}{commit}"))
