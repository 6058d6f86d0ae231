"""Build caches outlast a sandboxed command, and a model's never reaches a verifier."""

import json

from mini_ork.config.project import Project as Settings
from mini_ork.dispatch.sandbox.policy import PolicyMaker
from mini_ork.process.command import Command
from mini_ork.verify.dependencies.build_products import builds_folder
from support.lanes import configure
from support.model_server import ModelServer, call
from support.projects import Project, node


def test_a_models_commands_share_a_copy_of_the_go_cache(tmp_path):
    project = Project(tmp_path / "project", {"service/go.mod": "module example\n"})
    kept = builds_folder(project.path / ".git") / "go"
    kept.mkdir(parents=True)
    (kept / "base").write_text("from the base\n")
    project.recipe([node("implementer")])
    commands = ('echo from the model > "$GOCACHE/model"', 'cat "$GOCACHE"/*')
    with ModelServer(*(call("run", command=line) for line in commands), "Done.") as server:
        lane = {"kind": "openai-chat", "base_url": server.url, "model": "m", "price": {"input": 0, "output": 0}}
        configure(project.path, providers={"providers": {"a": lane}}, agents={"default_lane": "a"})
        done = project.cli("run", "job", "-m", "Build", "--json")
    assert "from the base\nfrom the model" in server.requests[2].results[-1], json.loads(done.stdout)
    assert [file.name for file in kept.iterdir()] == ["base"]


def test_the_sandbox_keeps_only_a_cache_that_the_command_may_write(tmp_path):
    own, users, checkout = (tmp_path / name for name in ("own", "users", "checkout"))
    maker = PolicyMaker(Settings(), tmp_path / "home", tmp_path / "project")
    for cache, seen in ((own, str(own)), (users, None)):
        with maker.policy(Command(["true"], checkout, {"GOCACHE": str(cache)}, 1, writable=(own,))) as policy:
            assert policy.env.get("GOCACHE") == seen
