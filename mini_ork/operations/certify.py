"""`mini-ork certify`: `verify` with a reproduction and the challenge, which ends in a certificate."""

from __future__ import annotations

from pathlib import Path

from mini_ork.certify.certificate import read_certificate
from mini_ork.certify.claims import Reproduction, Request
from mini_ork.config.kickoff import Kickoff
from mini_ork.config.text import normalise, read_text
from mini_ork.errors import MiniOrkError
from mini_ork.operations.verify import Candidate, find_candidate, judge
from mini_ork.runtime import Options, RunResult, certify_plan
from mini_ork.runtime.options import project_folder
from mini_ork.secrets.redaction import Redactor
from mini_ork.vcs.base import ForkPoint, commit_named, fork_point
from mini_ork.vcs.objects import read_blob
from mini_ork.vcs.remote import Remote
from mini_ork.vcs.repository import find_repository
from mini_ork.vcs.trees import changed_paths
from mini_ork.verify.report import clip, redacted

_LONGEST_MESSAGES = 12_000
# A kickoff that opens with these words has no front matter, so the change's author cannot set a test command there.
_TASK_OPENING = "The change is for this:\n\n"


def certify(
    base: str | None = None,
    head: str | None = None,
    issue: str | None = None,
    test: str | None = None,
    options: Options | None = None,
) -> RunResult:
    """Certify the change that `verify` would judge. The result has the certificate's keys too.

    The task is `issue`, or else the commit messages. `test` is `FILE` or `FILE::name`.
    """
    options = options or Options()
    found = find_candidate(base, head, options)
    repository, commit = found.repository, found.commit
    if found.is_empty:
        message = f"the head has the same files as {found.fork.name} ({found.fork.commit[:10]})"
        raise MiniOrkError(message, "name the fix with --head, or another base with --base")
    if issue is None:
        issue = clip(repository.messages(found.fork.commit, commit), _LONGEST_MESSAGES)
        if not issue:
            raise MiniOrkError("the change has no commit message to say what it is for", "give --issue")
    if not issue.strip():
        raise MiniOrkError("the issue is empty", "say what goes wrong, and what should happen")
    given = Reproduction() if test is None else _given(test, found, project_folder(options))
    if found.tree != repository.resolve(f"{commit}^{{tree}}"):
        commit = repository.commit(found.tree, commit, "Uncommitted changes that mini-ork certified")
    return _run(found, Request(found.fork.commit, commit, normalise(issue).strip(), given), options)


def check_again(file: Path, options: Options | None = None) -> RunResult:
    """Repeat a certificate with no model. The result also has `earlier_verdict`."""
    options = options or Options()
    request, earlier = read_certificate(file)
    repository = find_repository(project_folder(options))
    for commit in (request.base, request.head):
        if commit.startswith(("-", "^")) or repository.resolve(f"{commit}^{{commit}}") != commit:
            raise MiniOrkError(f'the certificate names "{commit}", which is no commit here', "fetch it first")
    found = find_candidate(request.base, request.head, options)._replace(fork=ForkPoint(request.base, request.base))
    if found.is_empty:
        raise MiniOrkError("the certificate's base and head have the same files", "give one that certify wrote")
    if base_has_new_settings(found):
        message = f"the certificate's base, {request.base[:10]}, has settings that the default branch never had"
        raise MiniOrkError(message, "if you trust that commit, certify the change again with --base")
    result = _run(found, request, options)
    result["earlier_verdict"] = earlier
    return result


def pull_request(number: int, base: str | None, options: Options) -> tuple[str, str]:
    """Fetch a pull request. Returns its base, unless one is given, and its head."""
    remote = Remote(find_repository(project_folder(options)), None)
    return base or remote.pull_request_base(number), remote.fetch_pull_request(number)


def _run(found: Candidate, request: Request, options: Options) -> RunResult:
    request = Request.from_json(redacted(request.to_json(), Redactor(found.context.home).clean))
    task = _TASK_OPENING + request.task
    return judge(found, *certify_plan.plan_for(request), options, Kickoff(task, task))


def _given(test: str, found: Candidate, cwd: Path) -> Reproduction:
    """A file on disk, or else one that the head or the base holds. Of a test that the change edits, the head's."""
    name, _, case = test.partition("::")
    repository, file = found.repository, cwd / name
    real, base = file.resolve(), found.fork.commit
    inside = real.relative_to(repository.root).as_posix() if real.is_relative_to(repository.root) else ""
    blobs = (
        [repository.resolve(f"{tree}:{inside}") for tree in (found.tree, base)] if inside and not real.is_dir() else []
    )
    if any(blobs) and (not file.exists() or (blobs[0] and blobs[0] != blobs[1])):
        source = normalise(read_blob(repository.root, blobs[0] or blobs[1]).decode(errors="replace"))
    elif file.is_file():
        source = read_text(file)
    else:
        raise MiniOrkError(f"there is no file {name}, here or in either revision", "give --test a test file")
    if not source.strip():
        raise MiniOrkError(f"{name} is empty", "give --test a test file")
    return Reproduction(source, inside or file.name, name=case)


def base_has_new_settings(found: Candidate) -> bool:
    """The base's settings name commands and variables, which matters where someone else chose the base."""
    repository, home, base = found.repository, found.context.home, found.fork.commit
    if not home.is_relative_to(repository.root):
        return False
    try:
        known = fork_point(repository, base, "").commit
    except MiniOrkError:
        known = commit_named(repository, "HEAD", "head")
    return any((repository.root / path).is_relative_to(home) for path in changed_paths(repository, known, base))
