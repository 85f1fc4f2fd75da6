"""The gate: every door's link to the policy, the user and the log.

`policy.decide` is pure. The gate adds what changes during a session: answers, trust, and the folders that
the user has let the program into.
"""

import os
import threading
import time
from collections.abc import Callable, Hashable, Sequence

from msgspec.structs import replace

from warden.base.errors import WardenError
from warden.base.messages import say
from warden.consent.answers import Answers, answered
from warden.consent.questions import YES, Questions
from warden.consent.report import Report
from warden.consent.trust_guard import TrustGuard
from warden.policy import limits, paths, wording
from warden.policy.action import Action, Answer, Asker, Basis, Context, Decision, Question, Waiver
from warden.policy.consent_key import ConsentKey
from warden.policy.engine import decide
from warden.policy.policies import Policies

LASTING: tuple[Answer, ...] = ("run", "always", "no", "never")  # For what cannot be allowed just once.
EXPIRED = Decision(
    "deny", "the policy has expired", Basis.EXPIRES, hint="start Warden again to get a new one"
)
UNTRUSTED_LINK = Decision("deny", "the link is not trusted", Basis.TRUST, absent=True)


class Gate:
    """Safe to call from any thread."""

    def __init__(
        self,
        context: Context,
        policies: Policies,
        *,
        trust: TrustGuard,
        asker: Asker,
        report: Report,
        debug: bool = False,
    ) -> None:
        self._context = replace(context, trusted=trust.trust.digests, links=trust.trust.links)
        self._policies = policies
        self._trust, self._report, self._debug = trust, report, debug
        self._answers = Answers(context.project)
        self._questions = Questions(asker)
        self._lock = threading.Lock()  # For each change of the context.
        self._past_soft: set[tuple[str, str]] = set()
        self._raised: dict[tuple[str, str], int] = {}
        self._made_by_install: set[str] = set()
        self._expires = policies.merged.expires.timestamp() if policies.merged.expires else 0.0
        self.program = os.path.basename(context.program) or "the program"

    @property
    def context(self) -> Context:
        return self._context

    def decide(self, action: Action) -> Decision:
        """The verdict, given the answers so far. It asks nobody."""
        decision = self._current(action)
        # A change that an earlier answer covers must still be logged and trusted, so it goes to `settle`.
        if decision.scope == "person" and _is_consented_change(action, decision):
            return replace(decision, verdict="ask")
        return decision

    def settle(self, action: Action, waivers: Sequence[Waiver] = ()) -> Decision:
        """Decide, ask the user unless one of the door's `waivers` has the answer, and record the outcome."""
        return self._settle(action, waivers, self._ask_about)

    def settle_reviewed(self, action: Action) -> Decision:
        """`settle`, for a change that the user has just read in a review and agreed to."""
        return self._settle(action, (), lambda action, decision, question: "once")

    def note(self, event: str, **fields: object) -> None:
        self._report.note(event, **fields)

    def is_visible(self, path: str) -> bool:
        return self.decide(Action("view", "read", (path,), look=True)).verdict == "allow"

    def offer_for_writing(self, folder: str) -> None:
        """Treat the folder like the project from now on, with the same protected paths."""
        with self._lock:
            self._context = replace(self._context, writable=(*self._context.writable, folder))

    def protect_hooks(self, trees: Sequence[str]) -> None:
        """Ask about each change in these trees from now on, since git runs what is in them."""
        with self._lock:
            steering = tuple(dict.fromkeys((*self._context.steering, *trees)))
            self._context = replace(self._context, steering=steering)

    def remember(self, action: Action, answer: Answer) -> None:
        """Keep the answer to a question that a door has put by itself."""
        self._keep(action, decide(action, self._context, self._policies), answer)

    def answered(self, key: ConsentKey) -> bool | None:
        """The answer that holds for a key, if there is one."""
        return self._answers.get(key)

    def allowed_keys(self) -> list[ConsentKey]:
        """Each key for which a yes holds."""
        return self._answers.allowed_keys()

    def confirm(
        self, text: str, reason: str = "", key: ConsentKey | None = None, offered: tuple[Answer, ...] = ()
    ) -> bool:
        """Put any other question. With a key its answer can be kept, and among `offered` ones a no is too."""
        if key and (allowed := self._answers.get(key)) is not None:
            return allowed
        question = Question(text, reason) if key else Question(text, reason, ("run", "no"))
        answer = self._ask(replace(question, answers=offered or question.answers), key or text)
        if key and answer and (answer in ("run", "always", "never") or (offered and answer == "no")):
            self._store(key, answer)
        verdict = "allow" if answer in YES else "deny"
        self._report.record(
            "decision", verdict=verdict, reason=reason, question=text, answer=answer or "nobody"
        )
        return answer in YES

    def peek_count(self, counter: str, total: int, thread: str = "") -> Decision:
        """Where a count stands against its limit. It asks nobody."""
        counted = (thread, counter)
        limit, raised = self._policies.limits[counter], self._raised.get(counted, 0)
        return limits.judge(counter, total, limit, past_soft=counted in self._past_soft, raised=raised)

    def count(self, counter: str, total: int, thread: str = "") -> Decision:
        """Hold a count, kept by the caller for each of an editor's threads, to its limit."""
        decision = self.peek_count(counter, total, thread)
        if decision.verdict == "allow":
            return decision
        asked: dict[str, object] = {}
        if decision.verdict == "ask":
            counted, hard = (thread, counter), decision.basis is Basis.HARD_LIMIT
            higher = 2 * max(
                self._raised.get(counted, 0), self._policies.limits[counter].hard, total // 2 + 1
            )
            text = f"Raise the limit to {higher:,}?" if hard else "Go on?"
            question = Question(f"{self.program}: {decision.reason}. {text}", decision.hint, ("run", "no"))
            answer = self._ask(question, (counted, hard))
            if answer in YES:
                self._past_soft.add(counted)
                if hard:
                    self._raised[counted] = higher
            decision = answered(decision, answer)
            asked = {"question": question.text, "answer": answer or "nobody"}
        if decision.verdict == "deny":
            self._report.tell(f"stopped {self.program}: {decision.reason}", decision.hint)
        self._audit(Action("acp", "execute", tool=counter), decision, asked)
        return decision

    def _current(self, action: Action) -> Decision:
        if self._expires and not action.look and time.time() > self._expires:
            return EXPIRED
        decision = decide(action, self._context, self._policies)
        if decision.verdict == "ask":
            return self._recall(action, decision)
        if action.look and not action.folder and not decision.absent and self._is_untrusted_link(action):
            return UNTRUSTED_LINK
        if self._context.installing and decision.verdict == "allow":
            self._watch_install(action, decision)
        return decision

    def _is_untrusted_link(self, look: Action) -> bool:
        hidden = self._trust.hides(look.paths[0])
        if self._trust.trust.links is not self._context.links:  # What the link leads to is protected now.
            self._follow_trust()
        return hidden

    def _follow_trust(self) -> None:
        with self._lock:
            trust = self._trust.trust
            self._context = replace(self._context, trusted=trust.digests, links=trust.links)

    def _settle(
        self,
        action: Action,
        waivers: Sequence[Waiver],
        ask: Callable[[Action, Decision, Question], Answer | None],
    ) -> Decision:
        decision = self._current(action)
        if decision.by_content:  # The door has no content to show, so only an answer can settle it.
            decision = self._recall(action, replace(decision, by_content=False))
        if decision.verdict == "ask":
            decision = next(filter(None, (waive(action, decision) for waive in waivers)), decision)
        asked: dict[str, object] = {}
        if decision.verdict == "ask":
            verb, what = wording.deed(action, self._context)
            question = Question(f"{self.program} wants to {verb} {what}", decision.reason)
            answer = ask(action, decision, question)
            decision = answered(decision, answer)
            asked = {"question": question.text, "answer": answer or "nobody"}
        if decision.verdict == "deny" and not decision.silent:
            where = f" ({decision.origin})" if decision.origin else ""
            message = f"{wording.blocked(action, self._context)}: {decision.reason}{where}"
            self._report.tell(message, decision.hint)
        if asked or decision.verdict == "deny" or decision.scope == "person" or action.door == "acp":
            self._audit(action, decision, asked)
        if _is_consented_change(action, decision) and action.effect == "write":
            self._trust.approve(action)
            self._follow_trust()
        return decision

    def _recall(self, action: Action, question: Decision) -> Decision:
        if question.basis is Basis.PACKAGE_GATE and action.paths[0] in self._made_by_install:
            return paths.PACKAGE_FILE
        return self._answers.applied_to(question)

    def _watch_install(self, action: Action, decision: Decision) -> None:
        if action.effect == "write" and action.paths and not action.folder:
            if not os.path.lexists(action.paths[0]):  # An install may read back what it made.
                self._made_by_install.add(action.paths[0])
        elif self._debug and decision is paths.PACKAGE_FILE:
            say(f"approved beforehand: {wording.short(action.paths[0], self._context)}")
            self._report.record("preapproved", paths=action.paths)

    def _ask_about(self, action: Action, decision: Decision, question: Question) -> Answer | None:
        answer = self._ask(question, decision.key, _content(action))
        self._keep(action, decision, answer)
        return answer

    def _ask(self, question: Question, about: Hashable, content: int = 0) -> Answer | None:
        # Another thread may have got the answer while this one was with a waiver.
        if isinstance(about, ConsentKey) and (allowed := self._answers.get(about)) is not None:
            return "run" if allowed else "no"
        return self._questions.ask(question, about, content)

    def _keep(self, action: Action, decision: Decision, answer: Answer | None) -> None:
        if not decision.key:
            return
        reading = action.door == "view" and action.effect == "read"
        if decision.basis is Basis.PACKAGE_GATE and answer in ("once", None):
            answer = "run" if answer else "no"
        if answer in ("run", "always", "never") or (answer == "no" and (reading or action.door == "proxy")):
            self._store(decision.key, answer)
        elif action.door == "view" and not (reading and answer == "once"):
            self._questions.reuse_briefly(decision.key, answer, _content(action))

    def _store(self, key: ConsentKey, answer: Answer) -> None:
        try:
            self._answers.add(key, answer)
        except WardenError as error:
            self._report.tell(f"the answer holds for this run only: {error.message}", error.hint)

    def _audit(self, action: Action, decision: Decision, asked: dict[str, object]) -> None:
        did = ("door", "effect", "paths", "host", "port", "method", "command", "kind", "tool")
        why = ("verdict", "reason", "rule", "scope", "origin", "hint", "risk")
        self._report.record(
            "decision",
            **{name: getattr(action, name) or None for name in did},
            **{name: getattr(decision, name) for name in why},
            by="person" if decision.scope == "person" else "policy",
            **asked,
        )


class WaivingGate:
    """The gate as one door has it, with that door's waivers."""

    def __init__(self, gate: Gate, waivers: Sequence[Waiver]) -> None:
        self.decide, self.note = gate.decide, gate.note
        self._gate, self._waivers = gate, waivers

    def settle(self, action: Action) -> Decision:
        return self._gate.settle(action, self._waivers)


def _is_consented_change(action: Action, decision: Decision) -> bool:
    """Whether the user's yes is what lets this change of a protected path through the view."""
    by_user = decision.verdict == "allow" and decision.scope == "person"
    return by_user and action.door == "view" and decision.basis is Basis.PROTECTED_PATHS


def _content(action: Action) -> int:
    """A fingerprint of the new content, since a yes to one content is no yes to another."""
    return 0 if action.before is None and action.after is None else hash((action.effect, action.after))
