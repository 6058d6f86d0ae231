"""`mini-ork publish`: deliver a PROVEN run to its own branch, into the current one, to a remote, or as a pull request.

A run that started from a branch adds its commit to that branch, after whatever others have added there.
A tree other than the verified one must pass a second acceptance, and a high risk class needs a person's approval.
"""

import json
import shlex
import textwrap
import time
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from mini_ork.checkpoints.trace import replay
from mini_ork.config.project import load_project
from mini_ork.context import RunContext
from mini_ork.errors import GitError, MiniOrkError
from mini_ork.events import Event
from mini_ork.github_text import commit_paragraph
from mini_ork.locks import lease
from mini_ork.operations.background import ticket_file
from mini_ork.operations.discard import remove_run, remove_worktree
from mini_ork.operations.github_tasks import require_open
from mini_ork.operations.pull_requests import describe, open_or_update
from mini_ork.runtime.items.left_out import left_out_paragraph
from mini_ork.runtime.lifecycle import workspace_of
from mini_ork.runtime.options import Options, context_for, open_existing
from mini_ork.runtime.reaccepting import create_recheck, recheck_id
from mini_ork.runtime.recipe_modules import load_plan
from mini_ork.runtime.recipe_snapshot import pinned_folder
from mini_ork.runtime.reopen import resume
from mini_ork.runtime.result import RunResult
from mini_ork.runtime.resume.send_back import edited_tree, set_edits_aside
from mini_ork.state import inbox
from mini_ork.state.db import Store
from mini_ork.state.epics import has_parents
from mini_ork.state.evidence import Evidence, copies_folder
from mini_ork.state.runs import RunRow, child_that_proved, find_run, run_by_id, update_run
from mini_ork.vcs import merge_and_undo, trees
from mini_ork.vcs.branches import RUN_TRAILER, Refs, commit_of_run, has_change, made_by_run, note_pushed, runs_lacking
from mini_ork.vcs.follow_up import Branch, advance, local_tip
from mini_ork.vcs.merge_and_undo import MergeEnding, is_merging, settled
from mini_ork.vcs.merge_staging import require_no_overlap
from mini_ork.vcs.remote import Remote
from mini_ork.vcs.repository import find_repository
from mini_ork.verify.levels import claim_of
from mini_ork.wording import first_few
from mini_ork.workflow.outcome import FINAL, RunStatus, Verdict, status_phrase
from mini_ork.workflow.plan import ACCEPT, MODULE, Plan
from mini_ork.workflow.work import PATCH

FILES_NAMED = 20
SUMMARY_CHARACTERS = 600
NEEDS_APPROVAL = ("high", "critical")  # Risk classes.
STEP = "publish"  # The step that its questions in the inbox belong to.
Confirm = Callable[[inbox.InboxItem], bool]


class Way(StrEnum):
    BRANCH = "branch"
    MERGE = "merge"
    PUSH = "push"
    PR = "pr"


class DeliveryStatus(StrEnum):
    DELIVERED = "delivered"
    ALREADY = "already"  # The change was there before.
    WAITING = "waiting"  # For a person's approval.
    REJECTED = "rejected"
    UNPROVEN = "unproven"  # The second acceptance did not pass, or has not yet.


class Delivery(NamedTuple):
    run_id: str
    status: DeliveryStatus
    branch: str  # As REMOTE/BRANCH after a push.
    commit: str | None = None
    url: str | None = None
    recheck: RunResult | None = None  # The second acceptance, if the tree needed one.
    item: inbox.InboxItem | None = None  # The approval, if the risk class needs one.

    @property
    def exit_code(self) -> int:
        if self.status is DeliveryStatus.UNPROVEN and self.recheck:
            return self.recheck.exit_code
        return {DeliveryStatus.WAITING: 4, DeliveryStatus.REJECTED: 1}.get(self.status, 0)


class _Accepted(NamedTuple):
    """What a PROVEN run has to deliver, as `accept` recorded it."""

    row: RunRow
    plan: Plan
    evidence: Evidence
    tree: str
    digest: str


def publish(
    run: str,
    way: Way = Way.BRANCH,
    options: Options | None = None,
    *,
    remote: str | None = None,
    confirm: Confirm | None = None,
    into: str | None = None,
) -> Delivery:
    """Deliver a run. A conflict or a refusal raises MiniOrkError, and changes nothing.

    `confirm` asks a person. A merge is refused if `into` is given and another branch is checked out.
    """
    options = options or Options()
    context = context_for(options)
    with open_existing(context) as store, lease(context.home, run_id := find_run(store, run).id):
        row = find_run(store, run_id)
        if row.is_verification:
            raise MiniOrkError(f"run {row.id} only judged a change of yours", "deliver that with git")
        if row.parent_id:
            raise MiniOrkError(f"run {row.id} is part of run {row.root_id}", "publish that one")
        publisher = _Publisher(store, context.home, _accepted_work(store, context.home, row), options, confirm)
        if way is Way.BRANCH:
            return publisher.add_to(publisher.origin) if publisher.origin else publisher.branch()
        return publisher.merge(into) if way is Way.MERGE else publisher.push(remote, way is Way.PR)


def settle_merges(project: Path, context: RunContext, *, strict: bool) -> None:
    """Finish or undo interrupted merges, before a command looks at the repository."""
    if is_merging(repository := find_repository(project)):
        return
    with settled(repository, strict=strict) as recoveries:
        finished = [each.run_id for each in recoveries if each.ending is MergeEnding.FINISHED]
    if finished and context.db.is_file():
        with Store(context.db) as store:
            for run_id in finished:
                if (row := run_by_id(store, run_id)) and not row.delivered_at:
                    update_run(store, run_id, delivered_at=time.time())


def _accepted_work(store: Store, home: Path, row: RunRow) -> _Accepted:
    if row.status == RunStatus.NOTHING_TO_DO:
        raise MiniOrkError(f"run {row.id} found nothing to do, so it has nothing to publish", "name another run")
    if row.verdict != Verdict.PROVEN or row.status not in FINAL:
        fix = f"see why with `mini-ork show {row.id}`" if row.status in FINAL else f"`mini-ork run --resume {row.id}`"
        raise MiniOrkError(
            f"run {row.id} {status_phrase(row.status)}, and only a finished, PROVEN run is published", fix
        )
    evidence = Evidence(store, home, row.id)
    if changed := evidence.changed():
        copy = copies_folder(home, row.id) / evidence.records()[changed[0]].digest
        message = f"the evidence of run {row.id} has changed since it was recorded: {', '.join(changed)}"
        raise MiniOrkError(message, f"put it back; the recorded {changed[0]} is {copy}")
    plan = load_plan(pinned_folder(home, row.pin) / MODULE)
    outcome = replay(store, row.id, plan).slots[ACCEPT].outcome
    if not outcome or not (manifest := evidence.text(outcome.evidence)):
        raise MiniOrkError(f"run {row.id} has no record of what was accepted", "start a new run")
    return _Accepted(row, plan, evidence, json.loads(manifest)["tree"], outcome.digest)


def _commit_message(work: _Accepted, judged: RunRow, paths: list[str]) -> str:
    """`judged` is the run whose verifiers saw the delivered tree: the run itself, or its second acceptance."""
    row, named = work.row, first_few(paths, FILES_NAMED)
    results = ", ".join(f"{name} ({result})" for name, result in _results(judged))
    verified = f"Verified by {results}. {claim_of(json.loads(judged.result or '{}').get('levels', {}))}"
    summary, changes, verified = map(commit_paragraph, (_summary(work), f"Changes {named}.", verified))
    paragraphs = filter(None, (summary, changes, left_out_paragraph(work.evidence), verified))
    return "\n\n".join([row.title, *paragraphs, f"Mini-Ork-Recipe: {row.recipe}\n{RUN_TRAILER}: {row.id}"])


def _results(row: RunRow) -> list[tuple[str, str]]:
    return [(each["name"], each["result"]) for each in json.loads(row.result or "{}")["verifiers"]]


def _summary(work: _Accepted) -> str:
    """The first paragraph of prose in the last implementer's write-up."""
    nodes = [node for node in work.plan.nodes if node.implements]
    texts = (work.evidence.text(each.path) for node in reversed(nodes) for each in node.outputs if not each.declared)
    paragraphs = next(filter(None, texts), "").partition("```")[0].partition("<<<<<<<")[0].split("\n\n")
    prose = next((each for each in paragraphs if each.strip()[:1].isalpha()), "")
    return textwrap.shorten(prose, SUMMARY_CHARACTERS, placeholder="...")


def _accept_again(store: Store, home: Path, parent: RunRow, base: str, tree: str, options: Options) -> RunRow:
    """Run the acceptance on another base and tree. An earlier pass is reused, and an earlier failure is retried."""
    run_id = recheck_id(parent, base, tree)
    with lease(home, run_id):
        earlier = run_by_id(store, run_id)
        if earlier and earlier.status in FINAL and earlier.verdict != Verdict.PROVEN:
            _keep_hand_edits(store, home, parent, earlier)
            remove_run(store, home, earlier)
            earlier = None
        if not earlier:
            create_recheck(store, home, parent, base, tree)
    if resume(run_id, options).verdict == Verdict.PROVEN:
        remove_worktree(home, run_id)
    return find_run(store, run_id)


def _keep_hand_edits(store: Store, home: Path, parent: RunRow, child: RunRow) -> None:
    workspace = workspace_of(child, home, load_project(home))
    if child.tree and (edited := edited_tree(workspace, child.tree)):
        set_edits_aside(workspace, Evidence(store, home, parent.id), edited, child.tree)


def _ask_approval(
    store: Store, run: _Accepted, judged: _Accepted, action: str, confirm: Confirm | None
) -> inbox.InboxItem:
    """Ask for approval of this action on this exact artifact, and withdraw the run's earlier questions."""
    summary = f'{action}: "{run.row.title}" has risk_class {run.plan.risk_class}'
    patch = str(judged.evidence.folder.path / PATCH)
    question = inbox.Question(run.row.id, STEP, inbox.InboxKind.HUMAN, action, judged.digest, summary, patch)
    item = inbox.ask(store, question)
    inbox.supersede_all_but(store, run.row.id, [item.id])
    if item.status == inbox.InboxStatus.OPEN and confirm and confirm(item):
        inbox.answer(store, item.id, inbox.InboxStatus.APPROVED, inbox.AT_TERMINAL)
    return inbox.ask(store, question)


class _Publisher:
    def __init__(self, store: Store, home: Path, work: _Accepted, options: Options, confirm: Confirm | None) -> None:
        self.store, self.home, self.work, self.options, self.confirm = store, home, work, options, confirm
        self.row = row = work.row
        if not Path(row.project_dir).is_dir():
            raise MiniOrkError(f"the run's project, {row.project_dir}, is gone", "put it back, then publish")
        if not row.base_commit:
            raise self._nothing()
        self.repository = find_repository(Path(row.project_dir))
        self.base, self.base_tree = row.base_commit, self._tree(row.base_commit)
        if self._tree(work.tree) == self.base_tree:
            raise self._nothing()
        self.refs = Refs(self.repository, row.id, self.base)
        self.origin = Branch.of(row.options)

    def add_to(self, branch: Branch) -> Delivery:
        """Add one commit to the branch that the run started from."""
        if branch.remote:
            return self.push(branch.remote, pull_request=False)
        if branch.name == trees.current_branch(self.repository):
            return self.merge()
        if not (tip := local_tip(self.repository, branch.name)):
            raise self._gone(f"the branch {branch} has been deleted", ["git", "branch", branch.name, self.base])
        delivery = self._commit_on(tip, branch.name, f"commit on {branch}")
        if delivery.status is DeliveryStatus.DELIVERED and delivery.commit:
            advance(self.repository, branch.name, tip, delivery.commit)
        return self._record(delivery) if delivery.commit else delivery

    def _commit_on(self, tip: str, place: str, action: str) -> Delivery:
        """A checked commit of the change on `tip`, or the commit that brought it there before. No branch moves."""
        if earlier := self._found_on(tip):
            return Delivery(self.row.id, DeliveryStatus.ALREADY, place, earlier)
        self._require_parents(tip, place)
        fix = f"nothing was changed; ask again on top of it, with `mini-ork run --branch {self.origin}`"
        tree = trees.carry(self.repository, self.base_tree, self.work.tree, self._tree(tip), place, fix)
        if tree == self._tree(tip):
            return Delivery(self.row.id, DeliveryStatus.ALREADY, place, tip)
        return self._checked_commit(place, action, tip, tree)

    def _gone(self, message: str, restore: list[str]) -> MiniOrkError:
        merge = f"mini-ork publish {self.row.id} --merge"
        fix = f"the run keeps its change: `{shlex.join(restore)}` and publish again, or take it here with `{merge}`"
        return MiniOrkError(message, fix)

    def branch(self) -> Delivery:
        """Commit the verified tree on the run's base, as the publisher node does."""
        name = self.refs.branch
        tip = self.repository.resolve(f"refs/heads/{name}")
        if tip and not (made_by_run(self.repository, self.row.id, tip) and self._tree(tip) == self.work.tree):
            fix = f"--merge and --push do not need it; to make it anew, rename it: `git branch -m {name} NEW_NAME`"
            raise MiniOrkError(f"the branch {name} has moved from the verified commit", fix)
        self.refs.open()
        commit = tip or self.refs.commit(self.work.tree, self._message(self.row, self.base, self.work.tree))
        update_run(self.store, self.row.id, branch=name, commit_id=commit)
        return Delivery(self.row.id, DeliveryStatus.ALREADY if tip else DeliveryStatus.DELIVERED, name, commit)

    def merge(self, into: str | None = None) -> Delivery:
        with merge_and_undo.settled(self.repository):
            branch, head = trees.require_idle_branch(self.repository), self.repository.resolve("HEAD")
            if into and branch != into:
                message = f"the project now has {branch} checked out, not {into}, so nothing was merged"
                raise MiniOrkError(message, "switch back, or start the merge again")
            if earlier := self._found_on(head):
                return self._record(Delivery(self.row.id, DeliveryStatus.ALREADY, branch, earlier))
            if (tree := self._rebased_tree(head, f"the branch {branch}", "commit")) == self._tree(head):
                return self._record(Delivery(self.row.id, DeliveryStatus.ALREADY, branch, head))
            if tree != self.work.tree or self.work.plan.risk_class in NEEDS_APPROVAL:  # Fail before a long wait.
                require_no_overlap(self.repository, head, tree)
        delivery = self._checked_commit(branch, f"merge into {branch}", head, tree)
        if not delivery.commit:
            return delivery
        try:
            merge_and_undo.merge(self.repository, self.row.id, branch, head, delivery.commit)
        except KeyboardInterrupt:
            merged = self.repository.resolve(f"refs/heads/{branch}") == delivery.commit
            if merged:
                self._record(delivery)
            self._say("interrupted, but the merge is complete" if merged else "interrupted; nothing was merged")
            raise
        return self._record(delivery)

    def _found_on(self, tip: str) -> str:
        """The commit that brought the change, if `tip` still has it."""
        if not tip:
            return ""
        commit = commit_of_run(self.repository, self.row.id, f"{self.base}..{tip}")
        if self._has_change(tip):
            return commit or tip
        if commit:
            self._say(f"the change came in {commit[:12]}, but has been reverted since, wholly or in part")
        return ""

    def _has_change(self, tip: str) -> bool:
        return has_change(self.repository, tip, self.base, self.work.tree, self.row.id)

    def push(self, name: str | None, pull_request: bool) -> Delivery:
        origin = self.origin
        remote = Remote(self.repository, name or (origin.remote if origin else None))
        # What everyone builds on is never pushed to: the change gets a branch of its own, for review.
        branch = origin.name if origin and not remote.is_default(origin.name) else self.refs.branch
        if pull_request and (earlier := remote.github.pull_request_of(branch)):
            require_open(earlier)
        delivery = self._pushed_before(remote) if branch == self.refs.branch else None
        delivery = delivery or (self._push_after(remote, origin.name, branch) if origin else self._push_anew(remote))
        if delivery.commit:
            note_pushed(self.repository, self.row.id, delivery.commit)
        if not (pull_request and delivery.commit and delivery.branch == f"{remote.name}/{branch}"):
            return delivery
        judged, parent = self._verifying_run(delivery.commit), self.repository.resolve(f"{delivery.commit}^")
        summary = commit_paragraph(_summary(self.work))
        description = describe(self.store, self.row, judged, summary, parent, delivery.commit)
        base = origin.name if origin else remote.target
        if base == branch:  # The commit went onto the branch that the run started from.
            base = remote.default or remote.target
        return delivery._replace(url=open_or_update(remote, branch, base, self.row.title, description))

    def _push_after(self, remote: Remote, parent: str, branch: str) -> Delivery:
        """Push one commit to `branch`, on top of the newest commit that the remote has on `parent`."""
        if not (tip := remote.fetch(parent)):
            restore = ["git", "push", remote.name, f"{self.base}:refs/heads/{parent}"]
            raise self._gone(f"{remote.name} has no branch {parent}: it was deleted, or never pushed", restore)
        delivery = self._commit_on(tip, f"{remote.name}/{parent}", f"push to {remote.name}/{branch}")
        if delivery.status is DeliveryStatus.DELIVERED and delivery.commit:
            self._require_own_hook(remote, delivery.commit, branch)
            remote.push(delivery.commit, branch, self._left_by_worker(remote) if branch == self.refs.branch else "")
            delivery = delivery._replace(branch=f"{remote.name}/{branch}")
        return self._record(delivery) if delivery.commit else delivery

    def _pushed_before(self, remote: Remote) -> Delivery | None:
        if not (tip := remote.fetch(self.refs.branch)) or self._left_by_worker(remote):
            return None
        place, commit = f"{remote.name}/{self.refs.branch}", commit_of_run(self.repository, self.row.id, tip)
        if not (commit and made_by_run(self.repository, self.row.id, commit) and self._has_change(tip)):
            raise MiniOrkError(f"{place} exists and holds other work", "rename or delete it there, then publish again")
        return self._record(Delivery(self.row.id, DeliveryStatus.ALREADY, place, commit))

    def _left_by_worker(self, remote: Remote) -> str:
        """The commit that a fleet worker pushed to the branch, or "". It is unapproved, so no delivery."""
        tip = remote.fetch(self.refs.branch)
        return tip if tip == self.row.commit_id and ticket_file(self.home, self.row.id).exists() else ""

    def _push_anew(self, remote: Remote) -> Delivery:
        """Push one commit, on top of the newest commit of the current branch that the remote has."""
        target, tip = f"{remote.name}/{remote.target}", remote.fetch(remote.target)
        if not (base := self.repository.merge_base("HEAD", tip)):
            raise MiniOrkError(f"your branch and {target} share no commit", "push your branch first")
        if self._parents_lacking(base):  # They may have been merged there since the user last pulled.
            base = tip
        if not (earlier := self._found_on(tip)) and self._has_change(base):  # It was taken out there since.
            base = tip
        if earlier or (tree := self._rebased_tree(base, target, "commit and push")) == self._tree(base):
            return self._record(Delivery(self.row.id, DeliveryStatus.ALREADY, target, earlier or base))
        if ahead := self.repository.commits_since(base):
            self._say(f"leaving out your commits that {target} does not have: {ahead}")
        delivery = self._checked_commit(f"{remote.name}/{self.refs.branch}", f"push to {remote.name}", base, tree)
        if not delivery.commit:
            return delivery
        self._require_own_hook(remote, delivery.commit, self.refs.branch)
        remote.push(delivery.commit, self.refs.branch, self._left_by_worker(remote))
        return self._record(delivery)

    def _require_own_hook(self, remote: Remote, commit: str, branch: str) -> None:
        """Refuse to run a pre-push hook, which is unconfined, in a checkout that has the model's files."""
        if not remote.has_push_hook:
            return
        if commit_of_run(self.repository, self.row.id, f"{self.base}..HEAD") or self._has_change("HEAD"):
            push = shlex.join(["git", "push", remote.name, f"{commit}:refs/heads/{branch}"])
            message = "your pre-push hook would run in a checkout that has the model's files"
            raise MiniOrkError(message, f"if you trust them, run `{push}`, then publish again")

    def _rebased_tree(self, onto: str, name: str, share: str) -> str:
        self._require_parents(onto, name)
        fix = f"if it builds on work of yours that {name} lacks, {share} that work first; otherwise start a new run"
        return trees.carry(self.repository, self.base_tree, self.work.tree, self._tree(onto), name, fix)

    def _require_parents(self, onto: str, name: str) -> None:
        """Refuse to deliver an epic's change, or a follow-up, to a place that lacks the work it builds on."""
        if runs := self._parents_lacking(onto):
            message = f"run {self.row.id} builds on work that {name} lacks: {', '.join(reversed(runs))}"
            fix = f"publish those runs in that order, or push them if they are merged, until {name} has their work"
            raise MiniOrkError(message, fix)

    def _parents_lacking(self, onto: str) -> list[str]:
        builds_on_runs = self.origin or has_parents(self.store, self.row.id)
        return list(runs_lacking(self.repository, onto, self.base)) if builds_on_runs else []

    def _checked_commit(self, place: str, action: str, base: str, tree: str) -> Delivery:
        """Commit `tree` on `base` if it is PROVEN and approved. Otherwise the delivery has no commit."""
        delivery, judged = Delivery(self.row.id, DeliveryStatus.UNPROVEN, place), self.work
        if tree != self.work.tree:
            self._say(f"the tree to deliver is not the one that was verified, so it is checked on {base[:12]}")
            child = _accept_again(self.store, self.home, self.row, base, tree, self.options)
            delivery = delivery._replace(recheck=RunResult.parse(child.result or "{}"))
            if delivery.exit_code:
                return delivery
            if (judged := _accepted_work(self.store, self.home, child)).tree != tree:
                paths = ", ".join(trees.changed_paths(self.repository, tree, judged.tree))
                raise MiniOrkError(f"the run's output would replace other changes to {paths}", "start a new run")
        if self.work.plan.risk_class in NEEDS_APPROVAL:
            item = _ask_approval(self.store, self.work, judged, action, self.confirm)
            delivery = delivery._replace(item=item)
            if item.status != inbox.InboxStatus.APPROVED:
                refused = item.status == inbox.InboxStatus.REJECTED
                return delivery._replace(status=DeliveryStatus.REJECTED if refused else DeliveryStatus.WAITING)
        commit = self._commit(tree, base, self._message(judged.row, base, tree))
        self.refs.open()
        self.refs.pin(commit)
        return delivery._replace(status=DeliveryStatus.DELIVERED, commit=commit)

    def _commit(self, tree: str, base: str, message: str) -> str:
        sign = self.repository.signs_commits()
        try:
            return self.repository.commit(tree, base, message, sign=sign)
        except GitError as error:
            fix = "nothing was changed; see that `git commit` works here, signing included, then publish again"
            raise MiniOrkError(error.message, fix) from error

    def _verifying_run(self, commit: str) -> RunRow:
        """The run whose verifiers passed this commit's tree."""
        tree = self._tree(commit)
        child = child_that_proved(self.store, self.row.id, self.repository.resolve(f"{commit}^"), tree)
        return find_run(self.store, child) if child and tree != self.work.tree else self.row

    def _record(self, delivery: Delivery) -> Delivery:
        if self.row.delivered_to != delivery.branch:
            first = self.row.delivered_at or time.time()
            update_run(self.store, self.row.id, delivered_at=first, delivered_to=delivery.branch)
        inbox.supersede_all_but(self.store, self.row.id, [])
        return delivery

    def _message(self, judged: RunRow, base: str, tree: str) -> str:
        return _commit_message(self.work, judged, trees.changed_paths(self.repository, base, tree))

    def _tree(self, revision: str) -> str:
        if not (tree := self.repository.resolve(f"{revision}^{{tree}}")):
            raise MiniOrkError(f"{self.repository.root} does not hold {revision or 'a commit'}", "start a new run")
        return tree

    def _nothing(self) -> MiniOrkError:
        fix = f"`mini-ork show {self.row.id}` says where its artifact is"
        return MiniOrkError(f"run {self.row.id} changed no file of the repository, so there is nothing to commit", fix)

    def _say(self, text: str) -> None:
        self.options.tell(Event("note", text=text))
