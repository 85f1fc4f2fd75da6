"""Sends each entry to an OTLP receiver, as a log record and as a span of its session's trace.

The SDK is slow to import and a receiver may be down, so it runs on a thread that nobody waits for long.
"""

import datetime
import os
import queue
import threading

import msgspec

from warden.audit import entries
from warden.audit.chain import Entry
from warden.base.messages import say

CLOSING_SECONDS = 5
MOST_WAITING = 10_000
_PREFIX = "OTEL_EXPORTER_OTLP_"


def _setting(signal: str, name: str) -> str:
    return os.environ.get(f"{_PREFIX}{signal}_{name}") or os.environ.get(_PREFIX + name, "")


def _is_wanted(signal: str) -> bool:
    exporters = (os.environ.get(f"OTEL_{signal}_EXPORTER") or "otlp").lower().replace(",", " ").split()
    disabled = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    return bool(_setting(signal, "ENDPOINT")) and "otlp" in exporters and not disabled


def _attributes(entry: Entry) -> dict[str, str | int | float]:
    named = {
        f"warden.{key}": value
        if isinstance(value, str | int | float)
        else msgspec.json.encode(value).decode()
        for key, value in entry.items()
    }
    return {"session.id": entry["session"], **named}


class Export:
    def __init__(self) -> None:
        self._signals = list(filter(_is_wanted, ("LOGS", "TRACES")))
        self._waiting: queue.SimpleQueue[Entry | None] = queue.SimpleQueue()
        self._problem = ""
        self._ready = threading.Event()  # The SDK is imported.
        self._over = threading.Event()  # Nothing is left that is worth waiting for.
        self._closing = False
        self._thread = threading.Thread(target=self._run, name="otel", daemon=True)
        if any(_setting(signal, "PROTOCOL") == "grpc" for signal in self._signals):
            self._problem = "only OTLP over HTTP is spoken: set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf"
        elif self._signals:
            self._thread.start()

    def send(self, entry: Entry) -> None:
        if self._waiting.qsize() >= MOST_WAITING:
            self._problem = "entries came faster than they could be sent"
        elif self._thread.is_alive():
            self._waiting.put(entry)

    def close(self) -> None:
        if self._thread.is_alive():
            self._closing = True
            self._waiting.put(None)
            self._ready.wait()
            if not self._over.wait(CLOSING_SECONDS):
                self._problem = "the receiver does not answer"
        if self._problem:
            say("the OpenTelemetry export failed; the audit log itself is whole", self._problem)

    def _run(self) -> None:
        try:
            self._export()
        except ImportError:
            self._problem = "install Warden with its `otel` extra: ./install.sh --otel"
        except (ValueError, OSError) as error:
            self._problem = f"an OTEL_ variable is wrong: {error}"
        finally:
            self._ready.set()
            self._over.set()

    def _export(self) -> None:
        import logging

        from opentelemetry._logs import SeverityNumber
        from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk._logs import LoggerProvider
        from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from opentelemetry.trace import StatusCode, set_span_in_context

        def remember(record: logging.LogRecord) -> bool:
            will_retry = record.levelno < logging.ERROR
            if self._closing or not will_retry:
                self._problem = record.getMessage()[:300]
            if self._closing and will_retry:  # Nobody waits through the retries.
                self._over.set()
            return False

        # The SDK's complaints would land in the middle of a full-screen program.
        handler = logging.Handler(logging.WARNING)
        handler.addFilter(remember)
        logging.getLogger("opentelemetry").addHandler(handler)

        resource = Resource.create()
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": "warden"}))
        logs = LoggerProvider(resource=resource, shutdown_on_exit=False)
        traces = TracerProvider(resource=resource, shutdown_on_exit=False)
        if "LOGS" in self._signals:
            logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
        if "TRACES" in self._signals:
            traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        logger, tracer = logs.get_logger("warden"), traces.get_tracer("warden")
        self._ready.set()
        session = None
        for entry in iter(self._waiting.get, None):
            when = round(datetime.datetime.fromisoformat(entry["time"]).timestamp() * 1000) * 1_000_000
            attributes, denied = _attributes(entry), entries.verdict(entry) == "deny"
            session = session or tracer.start_span(
                "warden", start_time=when, attributes={"session.id": entry["session"]}
            )
            span = tracer.start_span(
                f"warden.{entry['event']}",
                set_span_in_context(session),
                start_time=when,
                attributes=attributes,
            )
            if denied:
                span.set_status(StatusCode.ERROR)
            span.end(when)
            logger.emit(
                timestamp=when,
                context=set_span_in_context(span),
                severity_number=SeverityNumber.WARN if denied else SeverityNumber.INFO,
                body=entries.subject(entry),
                attributes=attributes,
                event_name=f"warden.{entry['event']}",
            )
        if session:
            session.end()
        logs.shutdown()
        traces.shutdown()
