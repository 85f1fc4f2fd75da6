"""A real gate for a made-up project, with its report and its log."""

from warden.consent.gate import Gate
from warden.consent.questions import Nobody
from warden.consent.report import Report
from warden.consent.trust_guard import TrustGuard
from warden.trust.folder import Trust


class ObservedGate(Gate):
    def __init__(self, context, policies, asker):
        self.log = []
        report = Report(lambda event, **fields: self.log.append({"event": event, **fields}))
        trust = TrustGuard(
            Trust(context.project, context.home), report=report, on_hide=print, remembers=False
        )
        super().__init__(context, policies, trust=trust, asker=asker or Nobody(), report=report)
        self.summary = report.summary
