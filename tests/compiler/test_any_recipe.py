"""Real recipes, random ones, damaged ones and very large ones."""

import copy
import random
import runpy

import pytest

from mini_ork import resources
from mini_ork.compiler.pipeline import analyse
from mini_ork.config.findings import render_text
from support.compiling import chain, check, edge, load_plan, node, walk, write_recipe

SHARED = resources.ROOT.parent / "shared"
KINDS = ["researcher", "implementer", "reviewer", "planner", "researcher", "rollback"]
JUNK = [
    None,
    "",
    "x",
    "../x",
    "a" * 300,
    "\0",
    0,
    -1,
    1.0,
    True,
    [],
    [[]],
    ["x"],
    [None],
    {},
    {"type": 1},
    [{"path": "x"}],
]


@pytest.mark.skipif(not SHARED.is_dir(), reason="the real recipes are not here")
def test_real_recipes_get_their_expected_outcome(tmp_path):
    runpy.run_path(str(SHARED / "tools/fill_recipes.py"))["main"](tmp_path)
    for row in (SHARED / "recipes/expected.tsv").read_text().splitlines()[1:]:
        name, expected, *words = row.split()
        errors = [found.message for found in analyse(tmp_path / name, None).findings if found.severity == "error"]
        if expected == "valid":
            assert errors == [], name
            assert "accept" in walk(load_plan(tmp_path / name)), name
        assert [word for word in words if word not in " ".join(errors)] == [], name


def random_recipe(rng):
    nodes = [node(f"n{index}", rng.choice(KINDS)) for index in range(rng.randint(1, 6))]
    nodes.insert(rng.randint(0, len(nodes)), check())
    nodes.append(node("publish", "publisher"))
    edges = []
    for _ in range(rng.randint(0, 9)):
        early, late = (nodes[index]["name"] for index in sorted(rng.sample(range(len(nodes)), 2)))
        forward = [edge(early, late), edge(early, late, "supplies_context_to"), edge(early, late, "escalates_to")]
        tested = edge(early, late, condition={"pointer": "/a", "match": {"const": 1}})
        edges.append(rng.choice([*forward, forward[0], tested, edge(late, early, "retries", max_rounds=1)]))
    contract = {"failure_policy": rng.choice(["request_changes", "escalate"]), "outputs": [{"path": "docs/a.md"}]}
    return {"nodes": nodes, "edges": edges, "contract": contract, "files": {"write.sh": "touch a.md"}}


def test_random_graphs_end_and_publish_only_what_was_just_accepted(tmp_path):
    rng, walked = random.Random(1), 0
    for _ in range(250):
        recipe = random_recipe(rng)
        if analyse(write_recipe(tmp_path, **recipe), None).lowered is None:
            continue
        plan, walked = load_plan(tmp_path), walked + 1
        assert "accept" in walk(plan), recipe
        for _ in range(5):
            failing = {name: rng.choice([0, 0, 1, 9]) for name in ("n0", "n1", "n2", "check", "verify check")}
            calls = walk(plan, failing, holds=rng.random() < 0.5)
            assert "publish" not in calls or calls[calls.index("publish") - 1] == "accept", (recipe, failing)
    assert walked > 100


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_a_damaged_recipe_gives_findings_or_a_module_that_imports(tmp_path):
    rng = random.Random(2)
    rich = node("rich", prompt_ref="verifiers/check.py", gates=[{"type": "scope_gate", "when": "after"}], copies=2)
    rich |= {"inputs": {"in": {"required": False}}, "outputs": [{"name": "o", "path": "o.json"}], "env": {"A": "b"}}
    rich |= {"retry": {"max_attempts": 2}, "tools": {"native": ["Read"]}, "pass_codes": [0], "dispatch_mode": "serial"}
    base = {
        "nodes": [rich, check(), node("a")],
        "edges": [edge("a", "rich", from_output="a", to_input="in", condition={"match": {}}, recursive=False)],
        "workflow": {"recursion": {"max_iterations": 1}, "review_after_nodes": ["a"], "source_artifact": "o.json"},
        "contract": {"failure_policy": "rollback", "rollback_policy": "verifiers/check.py", "outputs": ["a/b"]},
        "task_class": {"default_gates": ["budget_gate"], "default_workflow": "workflow.yaml"},
    }
    for _ in range(400):
        recipe = copy.deepcopy(base)
        holder, key = rng.choice([place for part in recipe.values() for place in places(part)])
        holder[key] = rng.choice(JUNK)
        analysis = analyse(write_recipe(tmp_path, **recipe), None)
        assert load_plan(tmp_path).steps if analysis.lowered else analysis.findings


SPLINTERS = [
    *(bytes([byte]) for byte in b"\0\t\n\r \xff\"'\\{}[](:,-#&*!|>%/$"),
    b"<<: ",
    b"---\n",
    b"../",
    "é\u2028".encode(),
]


def test_any_bytes_in_any_file_give_findings_or_a_module_that_imports(tmp_path):
    rng, compiled = random.Random(4), 0
    write_recipe(tmp_path / "child", [node("a")])
    nodes = [node("a", "implementer", prompt_ref="a.md", env={"A": "b"}), node("lint", "command", run="make lint")]
    nodes += [node("sub", "subgraph", recipe="child", kickoff="brief.md"), check()]
    files = {
        "a.md": "Do {{KICKOFF_CONTENT}} in ${MINI_ORK_RUN_DIR}/out.md",
        "brief.md": "---\nscope: [a]\n---\nGo.",
        "register.py": "register_implementer_submode('sample', 'a', 'units.json', 'units.sh')",
        "units.sh": "echo units",
        "verifiers/check.yaml": "command: make check",
    }
    matches = {"matches": {"regex": ["a+b"], "path_globs": ["src/**"]}}
    folder = write_recipe(
        tmp_path / "r", nodes, chain("a", "lint", "sub", "check"), (), {"outputs": ["out.md"]}, matches, files
    )
    originals = {file: file.read_bytes() for file in sorted(folder.rglob("*.*"))}
    for _ in range(400):
        file = rng.choice([*originals, folder / "workflow.yaml", folder / "workflow.yaml"])
        content = bytearray(originals[file])
        for _ in range(rng.randint(1, 2)):
            start = rng.randrange(len(content) + 1)
            content[start : start + rng.choice([0, 0, 1, 9])] = rng.choice([*SPLINTERS, b"", rng.randbytes(3)])
        file.write_bytes(content)
        analysis = analyse(folder, None)
        assert load_plan(folder).steps if analysis.lowered else render_text(analysis.findings), content
        compiled += analysis.lowered is not None
        file.write_bytes(originals[file])
    assert 20 < compiled < 380


@pytest.mark.parametrize("count", [1_500, pytest.param(10_000, marks=pytest.mark.heavy)])
@pytest.mark.parametrize("shape", ["chain", "fan"])
def test_large_graphs_compile_and_run(tmp_path, shape, count):
    names = [f"n{index}" for index in range(count)]
    edges = chain(*names) if shape == "chain" else [edge(names[0], name) for name in names[1:]]
    edges += [edge(name, names[index // 2 if shape == "chain" else 0], "retries") for index, name in enumerate(names)][
        1:
    ]
    assert walk(load_plan(write_recipe(tmp_path, list(map(node, names)), edges)))[:count] == names
