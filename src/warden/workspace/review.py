"""Where an ended session is shown to the person, and applied if they say so."""

from collections.abc import Iterable, Sequence
from functools import partial

from warden.base import folders
from warden.base.messages import say
from warden.changes import commits, store, timeline
from warden.changes.apply import Applied, apply, listed, pick, without
from warden.changes.change import Change, is_a, vendored
from warden.changes.examine import Examiner
from warden.changes.net import net
from warden.changes.recording import conclusion
from warden.changes.review import PLAIN, Line, Review, plural, tally
from warden.changes.screen import Screen, terminal
from warden.changes.sides import with_renames_joined
from warden.changes.store import Record, Rejected
from warden.changes.undoing import commit_names
from warden.policy.action import Action
from warden.policy.wording import name_leftovers
from warden.secrets.leftovers import holding_placeholders
from warden.workspace.project import GuardedProject


class SessionReview:
    def __init__(self, record: Record, project: GuardedProject) -> None:
        self.record, self.show = record, project.binaries.show
        self._project, self._gate = project, project.gate
        self._examiner = Examiner(record, project.vault, project.gate)
        self.changes = conclusion.current(record)

    def shown(self, to: int = 0, only: Sequence[str] = ()) -> tuple[list[Change], bool]:
        """What is staged or, failing that, what has landed since a checkpoint; and whether it is staged."""
        if self.changes.waiting and not to:
            return self._limited(list(only))[0], True
        spans = timeline.after(self.record, self.changes, to)
        chosen = timeline.touching(spans, only) if only else None
        return net([span for span in spans if chosen is None or span.id in chosen]), False

    def review(self, unfold: bool = False, to: int = 0, only: Sequence[str] = ()) -> Review:
        changes, is_staged = self.shown(to, only)
        if is_staged:
            return self._review_of(*self._limited(list(only)), unfold)
        lines = [] if to or only else commits.described(self.changes.commits)
        moves = [] if only else timeline.moves_after(self.record, self.changes, to)
        hide = partial(commit_names.hidden, self._project.vault.redactor.scrub)
        lines += (f"commit {note.text(hide)}" for note in commit_names.of_moves(self.record.root, moves))
        return Review(self.record, changes, self.show, None, lines, unfold=unfold)

    def _review_of(self, chosen: list[Change], with_commits: bool, unfold: bool = False) -> Review:
        lines, unseen = (
            (commits.described(self.changes.commits), self.changes.unseen) if with_commits else ([], [])
        )
        return Review(self.record, chosen, self.show, self._examiner.examine(chosen), lines, unseen, unfold)

    def keep(self, why: str) -> None:
        session = self.record.id
        what = tally(with_renames_joined(self.changes.staged)) or "commits"
        say(
            f"{why}, so the project is unchanged; the work is kept ({what})",
            *self.record.verdict,
            f"to read it: warden diff {session}",
            f"to apply it: warden apply {session}",
            f"to drop it: warden discard {session}",
        )

    def offer(self, only: list[str] | None = None, no_commits: bool = False, *, quiet: bool = False) -> bool:
        """Show the review and do as the person says. Whether anything was applied."""
        with terminal() as screen:
            if screen is None:
                self.keep("there is no terminal to review at")
                return False
            chosen, with_commits = self._limited(only, no_commits)
            review = self._review_of(chosen, with_commits)
            if screen.page(review.lines()):
                screen.print([(PLAIN, ""), (PLAIN, review.headline()), *review.verdict(), *review.warnings()])
            screen.print([(PLAIN, "")])
            try:
                answer = screen.ask(
                    "Type `apply` to apply it all, `pick` to choose, or anything else to keep it: "
                )
                if answer == "pick":
                    chosen, with_commits = self._picked(screen, review, chosen, with_commits)
                    answer = screen.ask("Type `apply` to apply these: ")
            except EOFError:
                answer = ""
        if answer != "apply" or not (chosen or with_commits):
            if not quiet:
                self.keep("nothing was chosen" if answer == "apply" else "you did not type `apply`")
            return False
        self._report(self._apply(chosen, with_commits, consented=True))
        return True

    def _picked(
        self, screen: Screen, review: Review, offered: list[Change], with_commits: bool
    ) -> tuple[list[Change], bool]:
        def wants(what: str, details: Iterable[Line]) -> bool:
            screen.page(details)
            return screen.ask(f"{what}  [y/N] ").lower() in ("y", "yes")

        entries = [(entry, wants(entry.line[1], review.details(entry))) for entry in review.entries()]
        chosen = pick(offered, (path for entry, wanted in entries if wanted for path in entry.paths))
        # A yes to a folder's own line is not a yes to a file in it.
        declined = {path for entry, wanted in entries if not wanted for path in entry.paths}
        declined -= {change.path for change in offered if change.folder and not change.before}
        return without(chosen, declined), with_commits and wants("  the commits", review.commits())

    def _limited(self, only: list[str] | None, no_commits: bool = False) -> tuple[list[Change], bool]:
        staged = self.changes.staged
        has_commits = self.changes.commits is not None and not (self.changes.commits_landed or no_commits)
        if not only:
            if no_commits and self._has_waiting_stash():
                raise Rejected(
                    "the files cannot land without the stash, which may have the only copy of your work",
                    f"to apply the files that you choose: warden apply {self.record.id} --only PATH",
                )
            return staged, has_commits
        for path in only:
            if not pick(staged, [path]) and not (has_commits and path == ".git"):
                raise Rejected(
                    f"session {self.record.id} has no staged change to {path}", "`warden diff` shows them"
                )
        return pick(staged, only), has_commits and not {".git", ""}.isdisjoint(only)

    def _has_waiting_stash(self) -> bool:
        waiting = None if self.changes.commits_landed else self.changes.commits
        return waiting is not None and any(work.stashes for work in waiting.work)

    def apply_unseen(self, only: list[str] | None, no_commits: bool) -> bool:
        """For `--yes`. Whether all that was asked for has landed."""
        result = self._apply(*self._limited(only, no_commits), consented=False)
        self._report(result)
        return not result.set_aside

    def apply_install(self) -> None:
        """What is protected waits for a review of its own, at once if there is a terminal."""
        result = self._apply(*self._limited(None), consented=False, installing=True)
        if result.set_aside:
            self.changes = store.load(self.record)
            findings = self._examiner.examine(self.changes.staged)
            with terminal() as screen:
                can_ask = screen is not None and findings.protected and not findings.refused
            if can_ask:
                say("the install is in place, but for protected paths, which need your consent")
                if self.offer(quiet=True):
                    return
        self._say_set_aside(result)

    def _apply(
        self, chosen: list[Change], with_commits: bool, *, consented: bool, installing: bool = False
    ) -> Applied:
        def admit(changes: list[Change]) -> dict[str, bytes]:
            return commits.admit(self.record, self.changes.commits, self._project.visibility(), changes)

        held = {}
        unreviewed = self.changes.unseen if with_commits and not consented else []
        for path in unreviewed:
            if self._gate.decide(Action("view", "write", (f"{self.record.root}/{path}",))).verdict != "allow":
                held[path] = "the commits change it, so they wait"
        result = apply(
            self.record,
            self.changes,
            chosen,
            self._examiner,
            origins=self._project.origins,
            consent=self._consent if consented else None,
            admit=admit if with_commits and not held else None,
            installing=installing,
        )
        self.record = result.record
        result.set_aside |= held
        conclusion.note_changes(self._gate.note, self.record.root, result.changes)
        written = (c.path for c in result.changes if is_a(c.after, "file") and not vendored(c.path))
        root = self.record.root
        if left := holding_placeholders((f"{root}/{path}" for path in written), (root,)):
            say(*name_leftovers(left, self._gate.context))
        return result

    def _consent(self, action: Action) -> None:
        """Through the gate, which logs the answer and trusts what the user has approved."""
        decision = self._gate.settle_reviewed(action)
        if decision.verdict != "allow":
            raise Rejected("nothing was applied", f"{folders.tilde(action.paths[0])}: {decision.reason}")

    def _report(self, result: Applied) -> None:
        record = result.record
        if result.changes or not result.set_aside:
            what = tally(with_renames_joined(result.changes)) or "no file changed"
            say(f"applied session {record.id}: {what}", f"to take it back: warden undo {record.id}")
        self._say_set_aside(result)
        if record.state == "staged" and not result.set_aside:
            say(f"still staged: {plural(record.staged, 'change') if record.staged else 'the commits'}")

    def _say_set_aside(self, result: Applied) -> None:
        if result.set_aside:
            hint = f"to review and apply them at a terminal: warden apply {result.record.id}"
            say("protected paths were not applied", *listed(result.set_aside), hint)
