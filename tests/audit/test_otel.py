"""The receiver speaks OTLP over HTTP, and decodes with OpenTelemetry's own message definitions."""

import gzip

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.proxy.servers import SECRET, Server


def attributes(item):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in item.attributes}


def accept(handler):
    handler.reply(b"", headers=[("Content-Type", "application/x-protobuf")])


def test_a_session_arrives_as_log_records_and_one_trace(user):
    with Server(accept) as receiver:
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url,
            "OTEL_EXPORTER_OTLP_HEADERS": "x-team=blue",
            "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
            "HOOK_SECRET": SECRET,
        }
        result = user.inside(f"curl -s http://cdn.example.test # {SECRET}", env=env)
    assert "OpenTelemetry" not in result.stderr
    assert {request.headers["x-team"] for request in receiver.seen} == {"blue"}
    logs, traces = (
        b"".join(gzip.decompress(r.body) for r in receiver.seen if r.path == path)
        for path in ("/v1/logs", "/v1/traces")
    )
    assert SECRET.encode() not in logs + traces
    batches = ExportLogsServiceRequest.FromString(logs).resource_logs
    records = [record for batch in batches for record in batch.scope_logs[0].log_records]
    spans = [
        s
        for batch in ExportTraceServiceRequest.FromString(traces).resource_spans
        for s in batch.scope_spans[0].spans
    ]
    assert attributes(batches[0].resource)["service.name"] == "warden"
    assert [record.event_name for record in records] == [
        "warden.session",
        "warden.decision",
        "warden.session",
    ]
    assert attributes(records[1]).items() >= {"warden.host": "cdn.example.test", "warden.port": 80}.items()
    assert attributes(records[-1])["warden.hash"] in user.warden("log", "--verify").stdout
    assert len(spans) == 4 and len({item.trace_id for item in (*spans, *records)}) == 1


def test_the_standard_switches_are_obeyed(user):
    with Server(accept) as receiver:
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, "OTEL_SERVICE_NAME": "laptop"}
        user.inside("true", env={**env, "OTEL_SDK_DISABLED": "true"})
        assert (
            "only OTLP over HTTP"
            in user.inside("true", env={**env, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}).stderr
        )
        user.inside("true", env={**env, "OTEL_TRACES_EXPORTER": "none"})
    assert {request.path for request in receiver.seen} == {"/v1/logs"} and b"laptop" in receiver.seen[0].body


@pytest.mark.parametrize("status", [400, 503])
def test_a_failing_receiver_costs_one_message(user, status):
    with Server(lambda handler: handler.reply(b"", status)) as receiver:
        result = user.inside("exit 7", env={"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url})
    assert result.returncode == 7 and result.stderr.startswith("warden: the OpenTelemetry export failed")
    assert result.stderr.count("\n") == 2 and "does not answer" not in result.stderr
