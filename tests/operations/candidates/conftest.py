import json
import shutil

import pytest

from support.projects import chain, node

WORKFLOW = """\
# Who does what.
task_class: job
nodes:
  - { name: work,  type: implementer, model_lane: 'weak', prompt_ref: prompts/any.md }  # The one agent.
  - { name: ship,  type: publisher }
edges:
  - { from: work, to: ship }
"""
LANES = {
    "weak": {"files": {"app.txt": "worse\n"}, "cost_usd": 0.25},
    "strong": {"files": {"app.txt": "fixed\n"}, "cost_usd": 0.5},
    "down": {"error": "error", "cost_usd": 0},
}


class Shop:
    """A project whose recipe fails on its own lane, and passes on another."""

    def __init__(self, project):
        self.project = project
        check = "grep -q fixed app.txt || { echo 'app.txt lacks {{KICKOFF_CONTENT}} in ${MINI_ORK_RUN_DIR}'; exit 1; }"
        nodes = [node("work", "implementer"), node("ship", "publisher")]
        self.recipe = project.recipe(nodes, chain("work", "ship"), {"check": check}, files={"workflow.yaml": WORKFLOW})
        self.configure(WORKFLOW.replace("nodes:", "max_self_correction_iterations: 0\nnodes:"))
        project.write("a.md", "Fix the app\n")
        project.git("add", "-A")
        project.git("commit", "-m", "Add the recipe")

    def configure(self, workflow):
        self.workflow = workflow
        self.project.write("recipes/job/workflow.yaml", workflow)
        for name, turn in LANES.items():
            self.project.write(f".mini-ork/config/{name}.json", {"replies": {"*": [{"reply": "done", **turn}]}})
        providers = {name: {"kind": "scripted", "script": f"{name}.json"} for name in LANES}
        self.project.write(".mini-ork/config/providers.yaml", {"providers": providers})

    def json(self, *args, code=0):
        done = self.project.cli(*args, "--json")
        assert done.returncode == code, done.stderr
        return json.loads(done.stdout)

    def copy(self, files):
        copy = self.project.path.parent / "copy"
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(self.recipe, copy)
        for name, text in files.items():
            (copy / name).write_text(text)
        return copy

    def add(self, lane="weak", **files):
        copy = self.copy({"workflow.yaml": self.workflow.replace("weak", lane), **files})
        return self.json("candidates", "add", "job", copy)["id"]

    def litter(self):
        refs = [ref for ref in self.project.git("for-each-ref", "--format=%(refname)").split() if "mini-ork" in ref]
        others = self.project.git("worktree", "list").splitlines()[1:]
        return [*refs, *others, *self.project.worktrees.glob("*")]


@pytest.fixture
def shop(project):
    return Shop(project)
