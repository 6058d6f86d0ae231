import threading

import pytest

from mini_ork.config.findings import FindingsError
from mini_ork.dispatch import providers
from mini_ork.dispatch.lanes import load_lanes
from mini_ork.dispatch.providers import DispatchResult, Failure, ProviderSpec, dispatch
from mini_ork.errors import Cancelled, MiniOrkError
from mini_ork.registry import Registry
from support.lanes import configure, lane, request_in

PROVIDERS = """\
providers:
  big: {kind: openai-chat, base_url: "http://127.0.0.1:1/v1", model: b, x-note: hi}
  small: {kind: openai-chat, base_url: "http://127.0.0.1:1/v1", model: s}
  locked: {kind: openai-chat, base_url: "http://127.0.0.1:1/v1", model: l, api_key_env: UNSET_LANE_KEY}
"""


def test_names_resolve_to_chains(tmp_path):
    agents = "lanes: {worker: small, reviewer: [big, small], either: {choose: [small, big]}}\ndefault_lane: reviewer"
    home = configure(tmp_path, providers=PROVIDERS, agents=agents)
    chains = {"worker": "s", "reviewer": "bs", "either": "sb", "big": "b", "other": "bs"}
    assert {name: "".join(spec.model for spec in load_lanes(home).chain(name)) for name in chains} == chains
    assert [spec.name for spec in load_lanes(home, "small").chain("reviewer")] == ["small"]
    with pytest.raises(MiniOrkError) as caught:
        load_lanes(home, "smal").chain("worker")
    assert caught.value.fix == 'did you mean "small"?'


def test_no_configuration_says_what_to_write(tmp_path):
    with pytest.raises(MiniOrkError, match="worker") as caught:
        load_lanes(tmp_path).chain("worker")
    assert "providers.yaml" in caught.value.fix


@pytest.mark.parametrize(
    ("entry", "agents", "place", "words"),
    [
        ("", "lanes:\n  worker: [big, smal]", ("agents.yaml", 2), '"small"'),
        ("", "default_lane: bigg", ("agents.yaml", 1), '"big"'),
        ("", "default_lane: locked", ("providers.yaml", 4), "vault set UNSET_LANE_KEY"),
        ("  worker: {kind: openai_chat}", "{}", ("providers.yaml", 5), '"openai-chat"'),
        ("  worker: {kind: scripted, script: absent.yaml}", "{}", ("providers.yaml", 5), "absent.yaml"),
        ("  worker: {kind: executable, script: absent.sh}", "{}", ("providers.yaml", 5), "absent.sh"),
        ("  worker: {kind: executable, script: a, modle: b}", "{}", ("providers.yaml", 5), '"model"'),
        ("  worker: {kind: openai-chat}", "{}", ("providers.yaml", 5), "model"),
    ],
)
def test_a_mistake_is_shown_in_its_place(tmp_path, entry, agents, place, words):
    with pytest.raises(FindingsError) as caught:
        load_lanes(configure(tmp_path, providers=PROVIDERS + entry, agents=agents)).chain("worker")
    [finding] = caught.value.findings
    assert (finding.span.file.name, finding.span.line) == place
    assert words in finding.message + finding.fix


def test_a_registered_kind_has_keys_of_its_own(tmp_path):
    def build(name, cfg, **kwargs):
        result = DispatchResult(cfg["greeting"])
        return ProviderSpec(name=name, transport=lambda request, spec: result)

    providers.register_provider_kind("greeter", build)
    spec = lane(tmp_path, kind="greeter", greeting="hello", price={"call": 0.5}, capabilities=["vision"])
    assert (spec.kind, spec.capabilities) == ("greeter", {"vision"})
    assert dispatch(request_in(tmp_path), spec) == DispatchResult("hello", cost_usd=0.5)
    with pytest.raises(FindingsError, match="KeyError"):
        lane(tmp_path, kind="greeter")


def test_a_backend_answers_for_its_lane_and_cannot_raise(tmp_path, monkeypatch):
    monkeypatch.setattr(providers, "BACKENDS", Registry("dispatch backend"))
    spec = lane(tmp_path, kind="openai-chat", base_url="http://127.0.0.1:1", model="m")
    providers.register_dispatch_backend("main", lambda request, spec: DispatchResult(request.prompt.upper()))
    assert dispatch(request_in(tmp_path), spec).text == "THE PROMPT"
    for broken in (lambda request, spec: 1 / 0, lambda request, spec: None):
        providers.register_dispatch_backend("main", broken)
        assert dispatch(request_in(tmp_path), spec).failure is Failure.ERROR


SCRIPT = """\
replies:
  fixer:
    - {reply: first, files: {src/a.py: "x = 1\\n", old.txt: false}, cost_usd: 0.25}
    - second
  reviewer: [{reply: {verdict: pass}}]
  flaky: [{error: rate_limit}]
  slow: {reply: late, seconds: 30}
  "*": anything
"""


@pytest.fixture
def scripted(tmp_path):
    configure(tmp_path, replies=SCRIPT)
    spec = lane(tmp_path, kind="scripted", script="replies.yaml")
    return lambda **fields: dispatch(request_in(tmp_path, **fields), spec)


def test_a_script_answers_by_node_type_and_round(scripted):
    assert [scripted(round=number).text for number in (2, 1, 9, 1)] == ["second", "first", "second", "first"]
    assert [scripted(round=number).cost_usd for number in (1, 2)] == [0.25, 0]
    assert scripted(node="critic", node_type="reviewer").text == '{"verdict": "pass"}'
    assert scripted(node="other").text == "anything"
    assert scripted(node="flaky").failure is Failure.RATE_LIMIT


def test_a_script_writes_only_for_a_node_that_edits(scripted, tmp_path):
    (tmp_path / "old.txt").write_text("old")
    scripted()
    assert not (tmp_path / "src").exists()
    scripted(edits=True)
    assert ((tmp_path / "src/a.py").read_text(), (tmp_path / "old.txt").exists()) == ("x = 1\n", False)


def test_a_slow_script_times_out_or_is_cancelled(scripted):
    assert scripted(node="slow", timeout=0.05).failure is Failure.TIMEOUT
    cancel = threading.Event()
    threading.Timer(0.05, cancel.set).start()
    with pytest.raises(Cancelled):
        scripted(node="slow", cancel=cancel)


def test_an_executable_gets_the_prompt_and_only_its_own_key(tmp_path, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "own-key-0123456789")
    monkeypatch.setenv("OTHER_KEY", "other-key-0123456789")
    line = 'cat; echo " $MINI_ORK_NODE $MINI_ORK_NODE_TYPE $MINI_ORK_ROUND $OWN_KEY ${OTHER_KEY-unset}"; touch made'
    (tmp_path / "agent.sh").write_text(line)
    (workspace := tmp_path / "work").mkdir()
    spec = lane(tmp_path, kind="executable", script="agent.sh", api_key_env="OWN_KEY")
    result = dispatch(request_in(workspace, round=2), spec)
    assert result == DispatchResult("the prompt fixer implementer 2 [key] unset\n", cost_usd=0)
    assert (workspace / "made").exists()


@pytest.mark.parametrize(
    ("line", "timeout", "failure", "words"),
    [("echo broke >&2; exit 4", 20, Failure.ERROR, "exited 4: broke"), ("sleep 30", 0.1, Failure.TIMEOUT, "0.1 s")],
)
def test_an_executable_fails_with_a_reason(tmp_path, line, timeout, failure, words):
    (tmp_path / "agent.sh").write_text(line)
    result = dispatch(request_in(tmp_path, timeout=timeout), lane(tmp_path, kind="executable", script="agent.sh"))
    assert (result.failure, words in result.error) == (failure, True)
