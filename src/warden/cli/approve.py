"""`warden approve`: answer running sessions' questions from another terminal."""

import time
from typing import get_args

import click
import msgspec

from warden.base import folders
from warden.base.errors import WardenError
from warden.base.messages import printable, say
from warden.consent import approval_queue
from warden.policy.action import Answer


@click.command(
    epilog="""\b
Examples:
  warden approve                 wait for questions, and answer them here
  warden approve --list          show the questions that are open now
  warden approve 3fa2c91b run    answer one by its id"""
)
@click.argument("question", required=False)
@click.argument("answer", required=False, type=click.Choice(get_args(Answer)))
@click.option("--list", "only_list", is_flag=True, help="Show the open questions and exit.")
def command(question: str | None, answer: Answer | None, only_list: bool) -> None:
    """Answer the questions of running sessions.

    While this waits, a session that has no terminal asks here instead of taking no for an answer.
    """
    if question and not answer:
        raise click.UsageError(f"give an answer too: {', '.join(get_args(Answer))}")
    if question and answer:
        _answer(question, answer)
    elif only_list:
        for entry in approval_queue.open_questions():
            click.echo(printable(f"{entry.id}  {folders.tilde(entry.project)}  {entry.question.text}"))
    else:
        _wait()


def _answer(name: str, answer: Answer) -> None:
    entry = next((entry for entry in approval_queue.open_questions() if entry.id == name), None)
    if entry and answer not in entry.question.answers:
        raise WardenError(f"that question takes: {', '.join(entry.question.answers)}")
    if not entry or not approval_queue.answer(entry, answer):
        raise WardenError(f"no open question has the id {name}", "to see them: warden approve --list")


def _wait() -> None:
    from warden.consent import dialog

    terminal = dialog.own_terminal()
    if terminal is None:
        raise WardenError("there is no terminal to ask on", "use --list, then: warden approve ID ANSWER")
    done = set()
    with approval_queue.approving():
        say("waiting for questions; Ctrl-C to stop")
        while True:
            for entry in approval_queue.open_questions():
                if entry.id not in done and approval_queue.is_open(entry):
                    done.add(entry.id)
                    _ask(terminal, entry)
            time.sleep(dialog.TICK)


def _ask(terminal: int, entry: approval_queue.Pending) -> None:
    from warden.consent import dialog

    reason = f"{entry.question.reason}\nsession {entry.session} in {folders.tilde(entry.project)}"
    question = msgspec.structs.replace(entry.question, reason=reason)
    answer = dialog.ask(terminal, question, "", lambda: not approval_queue.is_open(entry))
    say(f"answered: {answer}" if answer and approval_queue.answer(entry, answer) else "that question is over")
