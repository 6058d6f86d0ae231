"""One three-round job, on either kind of lane, whose model calls are counted outside the engine.

Every edit appends, so one that is lost or made twice shows in the tree.
"""

import json
import os
import re
import sqlite3
import subprocess
from contextlib import ExitStack, closing, suppress

import psutil

from support.model_server import ModelServer, call
from support.projects import MINI_ORK, Project, Ran, chain, edge, node, wait_for

LANES = ("executable", "http")
APP = "start\nround 1\nround 2\nround 3\n"
ATTEMPTS = {"implementer": 3, "check": 3, "reviewer": 2, "publisher": 1, "rollback": 0}
CALLS = {
    "executable": ["implementer-1", "implementer-2", "reviewer-1", "implementer-3", "reviewer-2"],
    "http": [
        *(f"implementer-{round}.{turn}" for round in (1, 2) for turn in range(3)),
        *("reviewer-1.0", "reviewer-1.1"),
        *(f"implementer-3.{turn}" for turn in range(3)),
        *("reviewer-2.0", "reviewer-2.1"),
    ],
}
VETO, APPROVE = '{"verdict": "request_changes", "findings": ["one more"]}', '{"verdict": "approve"}'
CHECK = """\
sleep 120 > /dev/null 2>&1 &
{ head -c 20000 /dev/zero > litter.bin; } 2> /dev/null || exit 1
echo litter >> app.txt
sleep 0.03
grep -q 'round 2' app.txt"""
AGENT = f"""\
set -e
echo "${{LIFE#life-number-}} $MINI_ORK_NODE-$MINI_ORK_ROUND" >> "$MINI_ORK_RUN_DIR/calls.log"
if [ "$MINI_ORK_NODE" = reviewer ]; then
  grep -q 'round 3' app.txt && echo '{APPROVE}' || echo '{VETO}'
else
  echo "round $MINI_ORK_ROUND" >> app.txt
  sleep 0.02
  echo note >> "note-$MINI_ORK_ROUND.txt"
  echo Edited.
fi
"""


def model(request):
    """The name of the call, and its reply. Both follow from the request alone."""
    opening, turn = json.dumps(request.body["messages"][:2]), len(request.results)
    if "Review it" in opening:
        name = f"reviewer-{2 if '+round 3' in opening else 1}.{turn}"
        return name, (APPROVE if "round 3" in request.results[0] else VETO) if turn else call("read", path="app.txt")
    round = 1 + max(map(int, re.findall(r"round (\d)\\n", re.sub(r"[^\\]+ round \d", "", opening))), default=0)
    answered = sum(message.get("content") == "Edited." for message in request.body["messages"])
    round, turn = round + answered, turn - 2 * answered  # A revise round continues the conversation.
    replies = [
        call("run", command=f"echo 'round {round}' >> app.txt"),
        call("write", path=f"note-{round}.txt", content="note\n"),
        "Edited.",
    ]
    return f"implementer-{round}.{turn}", replies[turn]


class Ordeal(ExitStack):
    """Each process that `start` makes is a life, whose number reaches the lane as its key."""

    def __init__(self, path, lane, check=CHECK):
        super().__init__()
        self.project = project = Project(path, {"app.txt": "start\n", "kept.txt": "untouched\n"})
        self.lane, self.life, self._served = lane, 0, []
        self.before_reply = lambda name: None
        nodes = [node("implementer"), node("check", "verifier"), node("reviewer", prompt_ref="prompts/review.md")]
        edges = [*chain("implementer", "check", "reviewer", "publisher"), edge("check", "rollback", "escalates_to")]
        more = {"files": {"prompts/review.md": "Review it.\n"}, "contract": {"expected_artifact": "patch"}}
        project.recipe([*nodes, node("publisher"), node("rollback")], edges, {"check": check}, **more)
        settings = {"kind": "executable", "script": project.write(".mini-ork/config/agent.sh", AGENT).name}
        if lane == "http":
            url = self.enter_context(ModelServer(self._answer)).url
            settings = {"kind": "openai-chat", "base_url": url, "model": "m"}
        project.lane({**settings, "api_key_env": "LIFE", "price": {"input": 0, "output": 0}})

    def _answer(self, request):
        name, reply = model(request)
        self._served.append((request.headers["authorization"].rpartition("-")[2], name))
        self.before_reply(name)
        return reply

    def calls(self, life=None):
        logs = self.project.home.glob("runs/*/calls.log")
        made = self._served + [line.split() for log in logs for line in log.read_text().splitlines()]
        return [name for number, name in made if life in (None, int(number))]

    def rows(self, query):
        """A glance that never waits: empty while the database cannot be read."""
        address = f"file:{self.project.home}/state.db?mode=ro"
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(address, uri=True, timeout=0.01)) as db:
            return db.execute(query).fetchall()
        return []

    def _settled(self, query):
        exists = (self.project.home / "state.db").exists() and self.project.sql("PRAGMA user_version") != [(0,)]
        return self.project.sql(query) if exists else []

    def recorded(self):
        return len(self._settled("SELECT 1 FROM costs WHERE failure IS NULL"))

    def start(self, fresh=False):
        """Resume the run, or start it if it has no row."""
        runs = [] if fresh else self._settled("SELECT id FROM task_runs")
        self.life += 1
        env = {**os.environ, "LIFE": f"life-number-{self.life}", "ORDEAL": str(self.project.home)}
        words = ("--resume", runs[0][0]) if runs else ("job", "--message=Mend the app")
        return self.project.spawn("run", *words, "--json", env=env, start_new_session=True)

    def survivors(self):
        processes = psutil.process_iter(["environ", "cmdline"])
        home = str(self.project.home)
        return [each.info["cmdline"] for each in processes if home in str(each.info["environ"])]

    def finish(self):
        """Take the run to its end, which must be that of an undisturbed one."""
        recorded = self.recorded()
        ran = Ran(ended(self.start()))
        self.assert_proven(ran)
        assert self.calls(self.life) == CALLS[self.lane][recorded:]
        assert self.project.git("branch", "--list", "mini-ork/*") == ran.branch
        self.assert_tidy()
        return ran

    def assert_proven(self, ran):
        git = self.project.git
        assert (ran.ending, ran.attempts) == ((0, "published", "PROVEN"), ATTEMPTS), ran
        assert git("rev-list", f"main..{ran.branch}") == ran.commit
        names = git("ls-tree", "-r", "--name-only", ran.branch).split()
        notes = {f"note-{round}.txt": "note" for round in (1, 2, 3)}
        tree = {name: git("show", f"{ran.branch}:{name}") for name in names}
        assert tree == {"app.txt": APP.strip(), "kept.txt": "untouched", **notes}
        assert json.loads(ran.text("verdict.json"))["commit"] == ran.commit

    def assert_tidy(self):
        project = self.project
        wait_for(lambda: not self.survivors(), 10)
        assert not list(project.worktrees.iterdir())
        assert len(project.git("worktree", "list").splitlines()) == 1
        assert not list((project.path / ".git").rglob("*.lock"))
        untracked = project.git("status", "--porcelain", "--untracked-files=all").splitlines()
        assert all(line.startswith(("?? recipes/", "?? .mini-ork/config/")) for line in untracked), untracked
        assert project.sql("PRAGMA integrity_check") == [("ok",)]
        project.git("fsck", "--no-dangling")


def ended(process):
    stdout, stderr = process.communicate(timeout=300)
    assert "Traceback" not in stderr, stderr
    return subprocess.CompletedProcess(MINI_ORK, process.returncode, stdout, stderr)
