"""`warden run`: the agent in a session, round after round."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from warden.base import folders
from warden.base.errors import WardenError
from warden.base.messages import say
from warden.base.programs import require_platform
from warden.contract import agent, engine, loop
from warden.contract.context import Site
from warden.contract.engine import Start
from warden.contract.model import ContractError, Verdict
from warden.contract.process import Process, capture
from warden.contract.target import Place, for_review
from warden.contract.tree import Folders
from warden.contract.unguarded import Unguarded
from warden.contract.work import Snapshot, diff
from warden.plan.options import Options

if TYPE_CHECKING:
    from warden.session.session import Session

MOST_REPLY = 16 << 20
NO_LIMIT = 30 * 86400


class Job:
    """The agent's work on one folder: in a session, or with --no-sandbox in none."""

    def __init__(
        self, place: Place, command: list[str], as_json: bool, start: Start, session: "Session | None"
    ) -> None:
        self.place, self.command, self.as_json, self.session = place, command, as_json, session
        self._start = start
        self._before = Snapshot(Folders([place.workdir]), place.workdir)

    def _site(self) -> Site:
        if self.session is None or self.session.mode.backend == "live":
            return self.place.site()
        from warden.contract.check_sandbox import staged_site

        return staged_site(self.session, self.place.site())

    def attempt(self, prompt: str, seconds: float | None) -> agent.Reply:
        command, text = agent.with_prompt(self.command, prompt)
        session = self.session
        with contextlib.ExitStack() as cleanup:

            def spawn(*streams: int) -> Process:
                if session is None:
                    return Unguarded(command, self.place.workdir, {}, *streams)
                return cleanup.enter_context(session.start(session.describe(command), *streams))

            ran = capture(spawn, text, NO_LIMIT if seconds is None else seconds, MOST_REPLY)
        if session is not None:
            session.workspace.wait_for_writes()
        return agent.reply(ran, self.as_json)

    def judge(self) -> Verdict:
        return engine.judge(self.place.contract, self._site(), self._start, for_agent=True)

    def so_far(self) -> tuple[bytes, str]:
        tree = self._site().tree
        assert isinstance(tree, Folders)
        now = Snapshot(tree, self.place.workdir)
        return now.digest(), diff(self._before, now, self._mask)

    def _mask(self, path: str, data: bytes) -> bytes:
        """As the agent's own session shows it, with what is held out left out."""
        if self.session is None:
            return data
        from warden.contract.check_sandbox import masked

        return masked(self.session.project, f"{self.place.workdir}/{path}", data)

    def scrub(self, text: str) -> str:
        if self.session is None:
            return text
        return self.session.project.vault.redactor.scrub(text.encode(errors="replace"))[0].decode(
            errors="replace"
        )


def run(
    place: Place,
    options: Options,
    task: str,
    budget: loop.Budget,
    *,
    as_json: bool,
    review: bool,
    tell: Callable[[loop.Run], None],
) -> int:
    if not place.sandbox and (review or any(check.held_out for check in place.contract.checks)):
        raise ContractError(f"{'--review' if review else 'a held-out check'} needs the sandbox")
    with _job(place, options, as_json, review) as job:
        result = loop.govern(task, place.contract, job, budget, job.scrub)
        tell(result)
        code = int(not result.verdict.accepted)
        return job.session.finish(code, for_review(result.verdict)) if job.session else code


@contextlib.contextmanager
def _job(place: Place, options: Options, as_json: bool, review: bool) -> Iterator[Job]:
    if not place.sandbox:
        say("--no-sandbox: the agent and the checks run unguarded")
        yield Job(place, options.command, as_json, place.start_now(), None)
        return
    require_platform()
    from warden.session.session import open_session, plan_with_trust

    plan = plan_with_trust(replace(place.guarding(options), review=review))
    if plan.cwd != place.workdir:
        raise WardenError(f"{folders.tilde(place.workdir)} is outside the policy's workspace")
    start = place.start_now()
    with open_session(plan) as session:
        yield Job(place, options.command, as_json, start, session)
