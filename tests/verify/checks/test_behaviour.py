import json
import re
import socket
import threading
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

from mini_ork import resources
from mini_ork.config.project import Project as Settings
from mini_ork.dispatch.sandbox.choice import make_launcher
from mini_ork.errors import MiniOrkError
from mini_ork.process.command import base_environment
from mini_ork.verify.execution import ScriptContext, bind, run_verifier
from mini_ork.workflow.plan import Verifier
from support.compiling import findings_of
from support.projects import Project, edge, node
from support.repos import write_files

PAGE = (resources.ROOT / "docs/reference/verifiers.md").read_text(encoding="utf-8")
EXAMPLES = dict(re.findall(r"^```\w+\n# (\S+)\n(.*?)^```$", PAGE, re.M | re.S))
SHOP = """\
import json, sys
from http.server import BaseHTTPRequestHandler, HTTPServer
ITEMS = [{"name": "cup", "colour": "red"}, {"name": "jug", "colour": "blue"}]
class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, colour = self.path.partition("?colour=")
        pages = {"/health": {"version": "2.1.7"}, "/echo": self.headers["Authorization"]}
        pages["/items"] = {"items": [each for each in ITEMS if colour in ("", each["colour"])]}
        self.reply(200 if path in pages else 404, pages.get(path))
    def do_POST(self):
        prices = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["prices"]
        self.reply(200, {"total": sum(prices)})
    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())
HTTPServer(("127.0.0.1", int(sys.argv[2])), Shop).serve_forever()
"""
START = {"start": 'python3 shop.py --port "$PORT"'}
REPEAT, ORDER, SUBSET = "idempotent_repeat", "order_invariant", "filtered_subset_of_unfiltered"
VETO, APPROVAL = ({"verdict": word, "findings": ["Say what to do."]} for word in ("request_changes", "approve"))


def answer(folder, contract, head=SHOP, base=None, env=()):
    text = contract if isinstance(contract, str) else json.dumps({"kind": "behavioral", **contract})
    write_files(folder, {"verifiers/v.yaml": text, "head/shop.py": head, "base/shop.py": base or ""})
    places = (folder / "head", folder, base_environment() | dict(env), folder, Settings())
    context = ScriptContext(*places, base_checkout=base and (lambda: nullcontext(folder / "base")))
    return run_verifier(bind(Verifier("v"), folder, folder), context)


def recipe(project, verifiers, nodes=None, edges=(), files=EXAMPLES):
    contract = {"success_verifiers": verifiers}
    project.recipe(nodes or [node("implementer")], edges, files=files, contract=contract)


@pytest.mark.parametrize("sandbox", ["bubblewrap", pytest.param("landlock", marks=pytest.mark.heavy)])
def test_the_examples_prove_a_fix_in_each_sandbox(tmp_path, sandbox):
    try:
        make_launcher(sandbox, Settings(), tmp_path, tmp_path)
    except MiniOrkError:
        pytest.skip(f"no {sandbox} here")
    project = Project(tmp_path / "project", {"shop.py": SHOP.replace("sum(", "max("), "README": ""})
    recipe(project, ["api", "cli", "version", "tone"])
    project.script({"implementer": [{"files": {"shop.py": SHOP}}], "tone": [{"reply": APPROVAL}]})
    ran = project.run("--sandbox", sandbox)
    assert ran.verdict == "PROVEN", ran
    exchanges = json.loads(ran.text(ran.verifiers[0]["evidence"]))["exchanges"]
    assert [each["got"]["status"] for each in exchanges] == [200] * 7 + [404]
    assert exchanges[5]["sent"]["body"] == {"prices": [0.3, 0.2, 0.1]}


def test_a_patch_that_stops_the_service_is_refuted(tmp_path):
    project = Project(tmp_path / "project", {"shop.py": SHOP})
    recipe(project, ["api"])
    project.script({"implementer": [{"files": {"shop.py": "def broken(:\n"}}]})
    ran = project.run()
    assert ran.verdict == "REFUTED", ran
    assert "SyntaxError" in ran.text(ran.verifiers[0]["evidence"])


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("sum(prices)", "0.6 * (prices[0] == 0.1)", ORDER),
        ("sum(prices)", "1 / 0", "no whole answer"),
        ("else 404", "else 200", "status is 200, not 404"),
        ('"name": "jug", ', "", "schema"),
        ('pages["/items"] =', 'ITEMS.reverse(); pages["/items"] =', REPEAT),
        ("[each for", '[{**each, "via": colour} for', SUBSET),
    ],
)
def test_a_wrong_service_fails(tmp_path, old, new, said):
    outcome = answer(tmp_path, EXAMPLES["verifiers/api.yaml"], SHOP.replace(old, new)).outcome
    assert outcome.result == "fail" and said in outcome.detail


@pytest.mark.parametrize(
    ("check", "result"),
    [
        ({"command": "echo true", "body": 1}, "fail"),
        ({"command": "echo true", "schema": {"const": 1}}, "fail"),
        ({"command": "cat", "stdin": {"a": None}, "body": {}}, "fail"),
        ({"command": "echo 42", "body": "42"}, "pass"),
        ({"command": "exit 3"}, "fail"),
        ({"command": "exit 3", "status": [3]}, "pass"),
        ({"command": "echo text", "pointer": "/0"}, "fail"),
        ({"command": "no-such-program"}, "unverified"),
        ({"command": "sleep 9", "timeout_seconds": 0.1}, "unverified"),
        ({"command": "head -c 3000000 /dev/zero"}, "unverified"),
        ({"command": "true", "relations": [REPEAT]}, "vacuous"),
        ({"command": "cat", "stdin": [1, 1], "relations": [ORDER]}, "vacuous"),
        ({"command": "cat", "stdin": {"a": [1, 2, 1]}, "reorder": "/a", "relations": [ORDER]}, "fail"),
        ({"command": 'echo a; : "$@"', "relations": [SUBSET], "filter": ["x"]}, "vacuous"),
        ({"command": 'test "$1" || echo a; true', "relations": [SUBSET], "filter": ["x"]}, "vacuous"),
    ],
)
def test_commands(tmp_path, check, result):
    assert answer(tmp_path, {"checks": [{"name": "c", **check}]}).outcome.result == result


@pytest.mark.parametrize(("base", "result"), [(None, "unverified"), ("exit(1)", "unverified"), (SHOP, "fail")])
def test_only_a_working_base_blames_the_patch(tmp_path, base, result):
    assert answer(tmp_path, EXAMPLES["verifiers/api.yaml"], "exit(1)", base).outcome.result == result


def test_the_whole_tree_ends(tmp_path):
    service = {"start": f"setsid sleep 60 & echo $! > pid; {START['start']}"}
    contract = {"service": service, "checks": [{"name": "c", "request": {"path": "/health"}}]}
    assert answer(tmp_path, contract).outcome.result == "pass"
    pid = int((tmp_path / "head/pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_a_key_is_sent_and_never_kept(tmp_path):
    request = {"path": "/echo", "headers": {"Authorization": "Bearer ${SHOP}"}}
    contract = {"service": START, "checks": [{"name": "c", "request": request, "body": "other"}]}
    told = answer(tmp_path, contract, env={"SHOP": "made-up-value-123"})
    assert "Bearer [key]" in told.outcome.detail and "made-up" not in repr(told)
    assert "env: [SHOP]" in answer(tmp_path, contract).outcome.detail


def test_a_running_service_is_reached_only_with_a_grant(project):
    class Up(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Up) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        service = {"url": f"http://127.0.0.1:{server.server_port}", "ready_seconds": 0.5}
        contract = {"kind": "behavioral", "service": service, "checks": [{"name": "c", "request": {}}]}
        recipe(project, ["up"], [node("researcher")], files={"verifiers/up.yaml": contract})
        project.script({})
        assert (ran := project.run()).verdict == "UNVERIFIED"
        project.write(".mini-ork/config/project.yaml", {"sandbox": {"ports": [server.server_port]}})
        assert project.resume(ran).verdict == "PROVEN"
        server.shutdown()


def test_a_closed_port_is_unverified(tmp_path):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        service = {"url": f"http://127.0.0.1:{ours.getsockname()[1]}", "ready_seconds": 0.1}
        outcome = answer(tmp_path, {"service": service, "checks": [{"name": "c", "request": {}}]}).outcome
    assert outcome.result == "unverified" and "not ready" in outcome.detail


@pytest.mark.parametrize(
    ("name", "old", "new", "rule", "said"),
    [
        ("api", "ready:", "redy:", "unknown-key", '"ready"'),
        ("api", "[order_invariant]", "[order_invarient]", "bad-value", '"order_invariant"'),
        ("api", "tolerant", "tolerant\n    rules: {abstol: 1}", "unknown-key", '"abs_tol"'),
        ("api", "type: array,", "$ref: other.json,", "bad-value", "write it whole"),
        ("api", "    filter: {colour: red}\n", "", "missing-key", "filter"),
        ("api", '"$PORT"', '"$PORT', "shell-syntax", "quote"),
        ("version", "same_start", "same_strat", "unknown-operator", '"same_start"'),
        ("cli", 'ls "$@"', "ls", "bad-value", "$@"),
        ("tone", "rubric:", "x-rubric:", "missing-key", "rubric"),
    ],
)
def test_validate_finds_the_mistake(tmp_path, name, old, new, rule, said):
    file = f"verifiers/{name}.yaml"
    files, contract = {**EXAMPLES, file: EXAMPLES[file].replace(old, new)}, {"success_verifiers": ["check", name]}
    [finding] = findings_of(tmp_path, [{"name": "a", "type": "researcher"}], files=files, contract=contract)
    assert (finding.rule, finding.span.file.name) == (rule, f"{name}.yaml")
    assert said in f"{finding.message} {finding.fix}"


def judged(project, replies, verifiers=("check", "tone"), **more):
    recipe(project, list(verifiers), **more)
    drafts = [{"files": {"app.txt": f"draft {number}\n"}} for number in range(3)]
    project.script({"implementer": drafts, "tone": replies})


def test_a_veto_goes_to_the_next_round_and_each_call_is_charged(project):
    judged(project, [{"reply": VETO, "cost_usd": 0.25}, {"reply": APPROVAL, "cost_usd": 0.25}])
    ran = project.run()
    assert (ran.verdict, ran.cost_usd) == ("PROVEN", 0.5), ran
    assert "Say what to do." in ran.text("evidence/implementer/2/prompt.md")
    prompt = ran.text("evidence/accept/1/tone.prompt.md")
    assert "+draft 0" in prompt and "Every error message" in prompt
    assert json.loads(project.cli("explain", "job", "--format", "json").stdout)["max_dispatches"] == 6


def test_an_approval_alone_proves_nothing_and_is_paid_for_once(project):
    nodes = [node("implementer"), node("tone", "verifier", verifier_ref="tone")]
    judged(project, [{"reply": APPROVAL, "cost_usd": 0.25}], ["tone"], nodes=nodes, edges=[edge("implementer", "tone")])
    ran = project.run()
    assert (ran.verdict, ran.cost_usd) == ("VACUOUS", 0.25), ran


@pytest.mark.parametrize("reply", ["Looks fine to me.", {"error": "auth"}])
def test_no_answer_is_unverified_and_a_resume_asks_again(project, reply):
    judged(project, [reply])
    assert (ran := project.run()).ending == (3, "unverified", "UNVERIFIED")
    judged(project, [{"reply": APPROVAL}])
    assert project.resume(ran).verdict == "PROVEN"


def test_a_cap_holds_the_judge_back(project):
    recipe(project, ["check", "tone"])
    project.script({"implementer": [{"files": {"app.txt": "x"}, "cost_usd": 2}], "tone": [{"reply": APPROVAL}]})
    assert (ran := project.run("--budget", "1")).status == "blocked", ran
    assert project.resume(ran, "--budget", "5").verdict == "PROVEN"


def test_its_lane_is_checked_before_the_first_node(project):
    judged(project, ["unused"])
    project.write(".mini-ork/config/agents.yaml", {"lanes": {"implementer": "main"}})
    refused = project.cli("run", "job", "-m", "Fix it")
    assert refused.returncode == 2 and "reviewer" in refused.stderr
