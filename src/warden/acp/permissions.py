"""`session/request_permission`: the agent asks, and the policy or the person answers."""

from warden.acp import reports, verdicts, wire
from warden.acp.agent import Agent
from warden.acp.calls import Call
from warden.acp.editor import text_content
from warden.acp.questions import selection
from warden.acp.threads import Errand
from warden.acp.wire import Fault, Id, Json, get, need
from warden.policy.action import Answer, Question

ANSWERS: dict[str, Answer] = {
    "allow_once": "once",
    "allow_always": "run",
    "reject_once": "no",
    "reject_always": "never",
}
CANCELLED: Json = {"outcome": {"outcome": "cancelled"}}


def request(agent: Agent, errand: Errand, identifier: Id, params: Json) -> None:
    permission = Permission(agent, errand, params)
    if permission.needs_the_person():
        agent.serve(identifier, errand, permission.answer)
    else:
        agent.send(wire.success(identifier, permission.answer()))


class Permission:
    def __init__(self, agent: Agent, errand: Errand, params: Json) -> None:
        self.agent, self.errand, self.params = agent, errand, params
        options = need(params, "options", list)
        self.kinds = {get(option, "optionId", str): get(option, "kind", str) for option in options}
        if len(self.kinds) != len(options):
            raise Fault(wire.INVALID_PARAMS, "each option needs an `optionId` of its own")
        thread = errand.thread
        self.call: Call = reports.find_call(
            thread, errand.session, need(params, "toolCall", dict), fresh=True
        )
        self.call.counted = self.call.counted and not self.call.asked
        self.call.asked, self.call.rejected, self.call.objection = True, False, ""
        self.action = self.call.judged = reports.action_of(agent, self.call)
        self.totals = reports.charge(thread, self.call, self.action)
        self.response: Json | None = None  # The editor's, once the person has been asked.
        self.put = False

    def option(self, *kinds: str) -> str | None:
        return next((name for kind in kinds for name, its in self.kinds.items() if its == kind), None)

    @property
    def is_a_choice(self) -> bool:
        """Whether a yes says more than "this once", so that only the person may give it."""
        return self.action.kind == "switch_mode" or self.option("allow_once") is None

    def needs_the_person(self) -> bool:
        verdict = self.agent.workplace.gate.decide(self.action).verdict
        if verdict != "allow" or self.is_a_choice:
            return verdict != "deny"
        if verdicts.past_a_limit(self.agent, self.errand.thread, self.totals):
            return True
        self.totals = {}
        return False

    def answer(self) -> Json:
        agent, thread = self.agent, self.errand.thread
        if thread.cancelled or thread.stopped:
            return CANCELLED
        decision = verdicts.settle(agent, self.errand, self.action, self.totals, self.ask)
        if decision.verdict == "allow" and self.is_a_choice and not self.put:
            answer = self.ask(Question("", "the agent offers no way to allow just this"))
            agent.workplace.gate.note("permission", thread=thread.id, title=self.call.title, answer=answer)
        if self.errand.recalled:
            raise Fault(wire.CANCELLED, "cancelled")
        chosen = selection(self.response)
        if (thread.cancelled and not thread.stopped) or (self.put and chosen not in self.kinds):
            reports.refund(thread, self.call)
            return CANCELLED
        if decision.verdict == "deny" or (chosen and self.kinds[chosen].startswith("reject")):
            reports.refund(thread, self.call)
            self.call.rejected = True
            if not self.put and not thread.stopped:
                what = verdicts.subject(self.action, self.call.title)
                agent.editor.say(thread.id, f"refused {what}: {verdicts.why(decision)}", decision.hint)
            return self.reply(chosen, "reject_once", "reject_always")
        if self.put:
            thread.approved.append(self.action)
        return self.reply(chosen, "allow_once")

    def reply(self, chosen: str | None, *kinds: str) -> Json:
        """An agent that is told "always" stops asking. So Warden remembers that, and tells it "once"."""
        if chosen is not None and (self.kinds[chosen] == kinds[0] or self.action.kind == "switch_mode"):
            return get(self.response, "result", dict)
        name = self.option(*kinds)
        name = chosen if name is None else name
        return CANCELLED if name is None else {"outcome": {"outcome": "selected", "optionId": name}}

    def ask(self, question: Question) -> Answer | None:
        # A title is the agent's to choose, so what was judged is shown beside it.
        words = "\n".join(
            filter(None, (self.action.command, *self.action.paths, f"warden: {question.reason}"))
        )
        content = [*get(self.call.fields, "content", list), text_content(words)]
        params = {**self.params, "toolCall": {**self.params["toolCall"], "content": content}}
        if not self.call.announced:
            params["toolCall"].setdefault("title", verdicts.subject(self.action, ""))
        self.put = True
        self.response = self.agent.editor.call(self.errand, "session/request_permission", params)
        chosen = selection(self.response)
        answer = None if chosen is None else ANSWERS.get(self.kinds.get(chosen, ""))
        action = self.action
        # An answer about a call that names nothing would cover every call of its kind.
        specific = action.command or action.paths or action.kind in ("fetch", "other")
        if answer and not (specific and answer in question.answers):
            return "once" if answer in ("once", "run") else "no"
        return answer
