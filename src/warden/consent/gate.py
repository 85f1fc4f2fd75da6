"""Every door's link to the policy, the person and the log. It remembers answers; `decide` does not."""

import os
import threading
import time
from collections.abc import Callable, Hashable

from msgspec.structs import replace

from warden.base.errors import WardenError
from warden.consent import answers
from warden.policy import limits, paths, wording
from warden.policy.action import Action, Answer, Asker, Basis, Context, Decision, Question
from warden.policy.consent_key import ConsentKey
from warden.policy.engine import decide
from warden.policy.policies import Policies

YES = ("once", "run", "always")
# One deed is often several calls (create, write, chmod), and a refused one is often retried at once.
ECHO_SECONDS = 3.0
SUMMARY_LINES = 12
EXPIRED = Decision(
    "deny", "the policy has expired", Basis.EXPIRES, hint="start Warden again to get a new one"
)
UNTRUSTED_LINK = Decision("deny", "the link is not trusted", Basis.TRUST, absent=True)


class _Pending:
    """A question on the screen, and its answer for all who wait on it."""

    def __init__(self) -> None:
        self.answered = threading.Event()
        self.answer: Answer | None = None


class Gate:
    def __init__(
        self,
        context: Context,
        policies: Policies,
        asker: Asker | None = None,
        record: Callable[..., None] = lambda event, **fields: None,
        debug: bool = False,
    ) -> None:
        self.context = context
        self.policies = policies
        self.asker = asker
        self.record = record
        self.debug = debug
        self.waivers: list[
            Callable[[Action, Decision], Decision | None]
        ] = []  # May settle a question unasked.
        self.on_consent: list[
            Callable[[Action, Decision], None]
        ] = []  # For each change that the person let pass.
        self.finishers: list[Callable[[], None]] = []  # Settle what is still open before the summary.
        self.hides: Callable[[str], bool] = lambda path: False  # Whether trust makes this name absent.
        self._lock = threading.Lock()
        self._answers = answers.stored(context.project)
        self._kept = set(self._answers)
        self._echoes: dict[Hashable, tuple[float, Answer | None, int]] = {}
        self._pending: dict[tuple[Hashable, int], _Pending] = {}
        self._past_soft: set[tuple[str, str]] = set()
        self._raised: dict[tuple[str, str], int] = {}
        self._made: set[str] = set()
        self._summary: dict[str, str] = {}
        self._expires = policies.merged.expires.timestamp() if policies.merged.expires else 0.0

    def decide(self, action: Action) -> Decision:
        decision = self.recalled(action)
        # A change that an earlier answer covers must still be logged and trusted, so it goes to `settle`.
        if decision.scope == "person" and decision.basis is Basis.PROTECTED_PATHS and action.door == "view":
            return replace(decision, verdict="ask") if decision.verdict == "allow" else decision
        return decision

    def recalled(self, action: Action) -> Decision:
        """The verdict, given the answers so far."""
        if self._expires and not action.look and time.time() > self._expires:
            return EXPIRED
        decision = decide(action, self.context, self.policies)
        if decision.verdict == "ask":
            return self._recall(action, decision)
        if action.look and not action.folder and not decision.absent and self.hides(action.paths[0]):
            return UNTRUSTED_LINK
        if self.context.installing and decision.verdict == "allow":
            self._watch_install(action, decision)
        return decision

    def settle(self, action: Action) -> Decision:
        decision = self.recalled(action)
        if decision.by_content:  # The door has no content to show, so only an answer can settle it.
            decision = self._recall(action, replace(decision, by_content=False))
        if decision.verdict == "ask":
            decision = next(filter(None, (waive(action, decision) for waive in self.waivers)), decision)
        asked: dict[str, object] = {}
        if decision.verdict == "ask":
            verb, what = wording.deed(action, self.context)
            question = Question(f"{self._program} wants to {verb} {what}", decision.reason)
            answer = self._ask(question, decision.key, _content(action))
            self._keep(action, decision, answer)
            decision = _answered(decision, answer)
            asked = {"question": question.text, "answer": answer or "nobody"}
        if decision.verdict == "deny" and not decision.silent:
            where = f" ({decision.origin})" if decision.origin else ""
            self._tell(f"{wording.blocked(action, self.context)}: {decision.reason}{where}", decision.hint)
        if asked or decision.verdict == "deny" or decision.scope == "person" or action.door == "acp":
            self._audit(action, decision, asked)
        if decision.verdict == "allow" and decision.scope == "person" and action.door == "view":
            for listener in self.on_consent:
                listener(action, decision)
        return decision

    def note(self, event: str, **fields: object) -> None:
        if fields.get("message"):
            self._tell(str(fields["message"]), str(fields.get("hint", "")))
        self.record(event, **fields)

    def remember(self, action: Action, answer: Answer) -> None:
        """For a door that put the question by itself."""
        self._keep(action, decide(action, self.context, self.policies), answer)

    def answered(self, key: ConsentKey) -> bool | None:
        """The answer that holds for a key, if there is one."""
        return self._answers.get(key)

    def confirm(
        self, text: str, reason: str = "", key: ConsentKey | None = None, offered: tuple[Answer, ...] = ()
    ) -> bool:
        """Any other question. With a key its answer can be kept, and among `offered` ones a no is too."""
        if key and key in self._answers:
            return self._answers[key]
        question = Question(text, reason) if key else Question(text, reason, ("run", "no"))
        answer = self._ask(replace(question, answers=offered or question.answers), key or text)
        if key and answer and (answer in ("run", "always", "never") or (offered and answer == "no")):
            self._store(key, answer)
        verdict = "allow" if answer in YES else "deny"
        self.record("decision", verdict=verdict, reason=reason, question=text, answer=answer or "nobody")
        return answer in YES

    def peek_count(self, counter: str, total: int, thread: str = "") -> Decision:
        """Where a count stands against its limit. Never blocks."""
        key = (thread, counter)
        limit, raised = self.policies.limits[counter], self._raised.get(key, 0)
        return limits.judge(counter, total, limit, past_soft=key in self._past_soft, raised=raised)

    def count(self, counter: str, total: int, thread: str = "") -> Decision:
        """Hold a count, kept by the caller for each of an editor's threads, to its limit."""
        decision = self.peek_count(counter, total, thread)
        if decision.verdict == "allow":
            return decision
        asked: dict[str, object] = {}
        if decision.verdict == "ask":
            counted, hard = (thread, counter), decision.basis is Basis.HARD_LIMIT
            higher = 2 * max(self._raised.get(counted, 0), self.policies.limits[counter].hard, total // 2 + 1)
            text = f"Raise the limit to {higher:,}?" if hard else "Go on?"
            question = Question(f"{self._program}: {decision.reason}. {text}", decision.hint, ("run", "no"))
            answer = self._ask(question, f"{decision.rule} {thread}")
            if answer in YES:
                self._past_soft.add(counted)
                if hard:
                    self._raised[counted] = higher
            decision = _answered(decision, answer)
            asked = {"question": question.text, "answer": answer or "nobody"}
        if decision.verdict == "deny":
            self._tell(f"stopped {self._program}: {decision.reason}", decision.hint)
        self._audit(Action("acp", "execute", tool=counter), decision, asked)
        return decision

    def summary(self) -> list[tuple[str, str]]:
        """Each thing worth telling at exit, with its hint."""
        for finish in self.finishers:
            finish()
        with self._lock:
            lines = list(self._summary.items())
        if len(lines) <= SUMMARY_LINES:
            return lines
        # Notes, such as where a secret was saved, are never crowded out by refusals.
        refusals = [line for line in lines if line[0].startswith("blocked")]
        left_out = set(refusals[SUMMARY_LINES:])
        more = [(f"blocked {len(left_out)} more", "to see them: warden log")] if left_out else []
        return [line for line in lines if line not in left_out] + more

    @property
    def _program(self) -> str:
        return os.path.basename(self.context.program) or "the program"

    def _recall(self, action: Action, decision: Decision) -> Decision:
        if decision.basis is Basis.PACKAGE_GATE and action.paths[0] in self._made:
            return paths.PACKAGE_FILE
        allowed = self._answers.get(decision.key) if decision.key else None
        if allowed is None or decision.by_content:
            return decision
        if decision.key not in self._kept:
            return _answered(decision, "run" if allowed else "no")
        return _answered(decision, "always" if allowed else "never")

    def _watch_install(self, action: Action, decision: Decision) -> None:
        if action.effect == "write" and action.paths and not action.folder:
            if not os.path.lexists(action.paths[0]):  # An install may read back what it made.
                self._made.add(action.paths[0])
        elif self.debug and decision is paths.PACKAGE_FILE:
            from warden.base.messages import say

            say(f"approved beforehand: {wording.short(action.paths[0], self.context)}")
            self.record("preapproved", paths=action.paths)

    def _ask(self, question: Question, key: Hashable, content: int = 0) -> Answer | None:
        """One question for all who want the same thing at the same time."""
        with self._lock:
            if isinstance(key, ConsentKey) and key in self._answers:
                return "run" if self._answers[key] else "no"
            until, echo, echoed = self._echoes.get(key, (0.0, None, 0))
            if time.monotonic() < until and (content == echoed or echo not in YES):
                return echo
            first = (key, content) not in self._pending
            pending = self._pending.setdefault((key, content), _Pending())
        if not first:
            pending.answered.wait()
            return pending.answer
        try:
            pending.answer = self.asker.ask(question) if self.asker else None
        finally:
            with self._lock:
                del self._pending[key, content]
            pending.answered.set()
        return pending.answer

    def _keep(self, action: Action, decision: Decision, answer: Answer | None) -> None:
        if not decision.key:
            return
        reading = action.door == "view" and action.effect == "read"
        if decision.basis is Basis.PACKAGE_GATE and answer in ("once", None):
            answer = "run" if answer else "no"
        if answer in ("run", "always", "never") or (answer == "no" and (reading or action.door == "proxy")):
            self._store(decision.key, answer)
        elif action.door == "view" and not (reading and answer == "once"):
            with self._lock:
                if self._echoes.get(decision.key, (0.0,))[0] < time.monotonic():
                    content = _content(action)
                    self._echoes[decision.key] = (time.monotonic() + ECHO_SECONDS, answer, content)

    def _store(self, key: ConsentKey, answer: Answer) -> None:
        self._answers[key] = answer in YES
        if answer in ("always", "never"):
            try:
                answers.store(self.context.project, key, answer in YES)
                self._kept.add(key)
            except WardenError as error:
                self._tell(f"the answer holds for this run only: {error.message}", error.hint)

    def _tell(self, message: str, hint: str) -> None:
        with self._lock:
            if len(self._summary) < 10_000:
                self._summary.setdefault(message[:500], hint)

    def _audit(self, action: Action, decision: Decision, asked: dict[str, object]) -> None:
        did = ("door", "effect", "paths", "host", "port", "method", "command", "kind", "tool")
        why = ("verdict", "reason", "rule", "scope", "origin", "hint", "risk")
        self.record(
            "decision",
            **{name: getattr(action, name) or None for name in did},
            **{name: getattr(decision, name) for name in why},
            by="person" if decision.scope == "person" else "policy",
            **asked,
        )


def _content(action: Action) -> int:
    """A yes to one content is no yes to another."""
    return 0 if action.before is None and action.after is None else hash((action.effect, action.after))


def _answered(decision: Decision, answer: Answer | None) -> Decision:
    if answer is None:
        return replace(decision, verdict="deny")
    if answer in YES:
        return replace(decision, verdict="allow", scope="person", hint="")
    hint = wording.forget_hint(decision.key) if answer == "never" and decision.key else decision.hint
    return replace(decision, verdict="deny", scope="person", hint=hint)
