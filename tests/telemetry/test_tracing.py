"""Runs as OpenTelemetry traces, as a collector on loopback receives them."""

import json
import os
import pty
import re
import select
import shutil
import signal
import socket
import subprocess
import termios
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from mini_ork.operations.background import new_run_id, spawn_run
from support.model_server import ModelServer, Reply, call
from support.projects import Project, edge, node, wait_for

FIX = call("edit", path="app.txt", old="broken", new="fixed")
KEY = "sk-a-key-for-this-test-0123456789"
TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
LOST = "some spans were not delivered"


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.status, self.requests = 200, []

    @property
    def batches(self):
        return [
            each for *_, body in self.requests for each in ExportTraceServiceRequest.FromString(body).resource_spans
        ]

    @property
    def spans(self):
        return [span for batch in self.batches for scope in batch.scope_spans for span in scope.spans]

    @property
    def paths(self):
        """Each span's name, after those of its ancestors."""
        by_id = {span.span_id: span for span in self.spans}

        def path(span):
            parent = by_id.get(span.parent_span_id)
            return f"{path(parent)} > {span.name}" if parent else span.name

        return [path(span) for span in by_id.values()]

    def named(self, name):
        return [attributes(span) for span in self.spans if span.name == name]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(self.server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def attributes(holder):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in holder.attributes}


@pytest.fixture
def collector(monkeypatch):
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("OTEL_BSP_EXPORT_TIMEOUT", "30000")
        yield server
        server.shutdown()


@pytest.fixture
def model(project, monkeypatch):
    monkeypatch.setenv("K", KEY)
    with ModelServer(FIX, "Done.") as server:
        lane = {"kind": "openai-chat", "base_url": server.url, "price": {"call": 0.25}, "api_key_env": "K"}
        project.lane({**lane, "model": "/private/models/m"})
        project.recipe([node("implementer")], (), {"check": "grep -q fixed app.txt"})
        yield server


def test_a_run_is_one_trace_under_its_callers_span(project, model, collector):
    model.replies = [FIX._replace(tokens=(100, 20, 60)), "Done."]
    env = {"TRACEPARENT": f"00-{TRACE}-{CALLER}-01", "OTEL_RESOURCE_ATTRIBUTES": "team=core", "OTEL_SERVICE_NAME": "ci"}
    ran = project.run(env=env)
    assert ran.verdict == "PROVEN" and LOST not in ran.stderr, ran
    step = "invoke_workflow job > step implementer"
    assert {f"{step} > chat m", f"{step} > execute_tool edit"} < set(collector.paths)
    assert "invoke_workflow job > step accept > verify check" in collector.paths
    assert {span.trace_id.hex() for span in collector.spans} == {TRACE}
    assert not any(span.status.code for span in collector.spans)
    root = collector.spans[-1]
    assert root.parent_span_id.hex() == CALLER
    assert all(root.start_time_unix_nano <= each.start_time_unix_nano for each in collector.spans)
    assert attributes(root) == {
        "gen_ai.operation.name": "invoke_workflow",
        "gen_ai.agent.name": "job",
        "mini_ork.run.id": ran.run_id,
        "mini_ork.run.status": ran.status,
        "mini_ork.run.verdict": "PROVEN",
        "mini_ork.run.cost_usd": 0.5,
    }
    assert {name: value for name, value in collector.named("chat m")[0].items() if name.startswith("gen_ai")} == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "m",
        "gen_ai.response.model": "m",
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 20,
        "gen_ai.usage.cache_read.input_tokens": 60,
    }
    resource = attributes(collector.batches[0].resource)
    assert (resource["service.name"], resource["team"], collector.requests[0][0]) == ("ci", "core", "/v1/traces")


def test_no_text_is_exported_and_no_command_sees_the_headers(project, model, collector):
    project.recipe([node("implementer")], (), {"check": "env; echo private finding; exit 1"})
    model.replies = [call("run", command="env # private"), call("cat private.txt"), FIX, f"private {KEY}"]
    headers = "x-token=collector-secret,malformed collector-secret"
    ran = project.run(kickoff="A private task", env={"OTEL_EXPORTER_OTLP_HEADERS": headers})
    assert ran.verdict == "REFUTED", ran
    assert collector.requests[0][1]["x-token"] == "collector-secret"
    sent = b"".join(body for *_, body in collector.requests).decode(errors="replace")
    assert not re.search(rf"private|app\.txt|broken|fixed|{KEY}|{project.path.parent.name}", sent)
    seen = model.requests[1].results[0] + "".join(each.read_text() for each in ran.dir.rglob("check.stdout"))
    assert seen.count("MINI_ORK_RUN_ID=") >= 2
    assert "OTEL_" not in seen and "collector-secret" not in seen + ran.stderr
    assert collector.named("execute_tool _OTHER")[0]["error.type"] == "tool_error"
    assert collector.named("verify check")[0]["mini_ork.result"] == "fail"
    assert collector.named("invoke_workflow job")[0]["error.type"] == ran.status


def test_items_and_their_child_runs_nest_in_the_parents_trace(project, collector):
    project.recipe([node("do", "command", run="true")], name="one")
    listing = node("list", "command", run=f"echo '{json.dumps({'id': ['private-a', 'private-b']})}'")
    each = node("each", "subgraph", recipe="one", dispatch_mode="partitioned", partition_key="id")
    project.recipe([listing, each], [edge("list", "each", "supplies_context_to")])
    assert project.run().verdict == "PROVEN"
    assert collector.paths.count("invoke_workflow job > step each > item each > invoke_workflow one > step do") == 2
    assert sorted(span["mini_ork.step.item"] for span in collector.named("item each")) == ["1", "2"]
    assert len({span.parent_span_id for span in collector.spans if span.name == "invoke_workflow one"}) == 2
    assert len({span.trace_id for span in collector.spans}) == 1
    assert not any(b"private" in body for *_, body in collector.requests)


def test_an_interrupted_run_closes_its_spans_and_a_resume_is_traced_too(project, model, collector):
    model.replies = [FIX, Reply("half", stop="hang"), "Done."]
    with project.spawn("run", "job", "-m", "Fix it") as run:
        wait_for(lambda: len(model.requests) == 2)
        run.send_signal(signal.SIGTERM)
        run.communicate()
    assert collector.named("step implementer")[0]["error.type"] == "interrupted"
    ran = project.resume("last")
    runs = [(each["mini_ork.run.id"], each["mini_ork.run.status"]) for each in collector.named("invoke_workflow job")]
    assert runs == [(ran.run_id, "interrupted"), (ran.run_id, ran.status)]
    assert len(collector.named("execute_tool edit")) == 1


def test_a_background_run_is_traced(project, model, collector):
    run_id = new_run_id()
    assert spawn_run(project.home, project.path, "job", "Fix it", run_id).wait(60) == 0
    (run,) = collector.named("invoke_workflow job")
    assert (run["mini_ork.run.id"], run["mini_ork.run.verdict"]) == (run_id, "PROVEN")


def test_verify_and_certify_are_traced(tmp_path, collector):
    test = "from app import two\n\ndef test_two():\n    assert two() == 2\n"
    project = Project(tmp_path / "project", {"app.py": "def two():\n    return 1\n", "test_app.py": test})
    project.write("app.py", "def two():\n    return 2\n")
    assert json.loads(project.cli("verify", "--json").stdout)["verdict"] == "PROVEN"
    assert "invoke_workflow verify > step accept > verify test" in collector.paths
    project.git("commit", "-am", "Return two")
    with ModelServer("I found nothing.") as server:
        project.lane({"kind": "openai-chat", "base_url": server.url, "model": "m", "price": {"call": 0.01}})
        certified = project.cli("certify", "--base", "HEAD~1")
    assert any(re.fullmatch("invoke_workflow certify > .* > verify .* > chat m", each) for each in collector.paths), (
        certified.stderr
    )


@pytest.mark.parametrize("fault", ["refuses", "is silent", "rejects"])
def test_a_dead_collector_costs_a_note_and_a_second_at_most(project, model, collector, monkeypatch, fault):
    monkeypatch.delenv("OTEL_BSP_EXPORT_TIMEOUT")
    collector.status = 401
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if fault == "is silent":
            dead.listen()
        if fault != "rejects":
            monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{dead.getsockname()[1]}")
        ran = project.run()
        waited = time.time() - project.sql("SELECT max(at) FROM traces")[0][0]
    assert (ran.code, ran.verdict, ran.stderr.count(LOST)) == (0, "PROVEN", 1), ran
    assert waited < 4  # The exporter alone would go on for ten seconds.


@pytest.mark.parametrize(
    ("env", "note"),
    [
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": ""}, ""),
        ({"OTEL_SDK_DISABLED": "TRUE"}, ""),
        ({"OTEL_TRACES_EXPORTER": "none"}, ""),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "Use http/protobuf"),
    ],
)
def test_nothing_is_imported_unless_a_trace_can_be_sent(project, model, collector, env, note):
    ran = project.run(env={**env, "PYTHONPROFILEIMPORTTIME": "1"})
    assert ran.verdict == "PROVEN" and not collector.requests
    assert "mini_ork.runtime" in ran.stderr and "opentelemetry" not in ran.stderr
    assert ran.stderr.count("no trace is sent") == bool(note) and note in ran.stderr


def test_a_missing_extra_is_named_once(project, model, collector):
    project.recipe([node("sub", "subgraph", recipe="job", edits=True)], name="outer")
    hiding = project.write("../hiding/sitecustomize.py", "import sys\nsys.modules['opentelemetry'] = None\n")
    ran = project.run(recipe="outer", env={"PYTHONPATH": str(hiding.parent)})
    assert (ran.verdict, ran.stderr.count("mini-ork[otel]")) == ("PROVEN", 1), ran


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.heavy
def test_a_real_receiver_shows_the_trace(project, model, tmp_path):
    if not (program := os.environ.get("TEST_OTEL_TUI") or shutil.which("otel-tui")):
        pytest.skip("needs otel-tui")
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        http, grpc = first.getsockname()[1], second.getsockname()[1]
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (70, 240))

    def read_until(*names):
        shown, deadline = b"", time.monotonic() + 20
        while True:
            text = re.sub(r"\x1b(\[[0-9;?]*[A-Za-z]|\(B)|\s", "", shown.decode(errors="replace"))
            if all(name.replace(" ", "") in text for name in names):
                return
            assert time.monotonic() < deadline, text
            if select.select([screen], [], [], 0.1)[0]:
                shown += os.read(screen, 65536)

    command = [program, "--host=127.0.0.1", f"--http={http}", f"--grpc={grpc}", "--disable-internal-metrics"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    env = {"TERM": "xterm", "HOME": str(tmp_path), "LANG": "C.UTF-8"}
    with subprocess.Popen([shutil.which("setsid"), "--ctty", *command], env=env, **streams) as viewer:
        try:
            read_until("Traces")
            wait_for(lambda: is_listening(http))
            ran = project.run(env={"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{http}"})
            assert ran.verdict == "PROVEN" and LOST not in ran.stderr, ran
            read_until("mini-ork", "invoke_workflow job")
            os.write(screen, b"\r")  # Opens the trace's timeline.
            read_until("step implementer", "chat m", "execute_tool edit", "verify check")
        finally:
            viewer.kill()
            os.close(screen)
            os.close(terminal)
