"""The steps of action.yml: judge a pull request, and cache a pushed commit's test listing and builds.

The cache is a workflow artifact. A pull request can write entries of GitHub's own cache, which its later runs prefer
to the base's. An artifact belongs to one run, and GitHub says which event and commit started that run.
"""

import json
import os
import re
import secrets
import shutil
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import IO, Any

import click
import httpx

from mini_ork.cli.verify_formats import workflow_command
from mini_ork.context import getenv
from mini_ork.errors import MiniOrkError
from mini_ork.operations.verify import Candidate, find_candidate
from mini_ork.process.command import Command, Finished, run_process
from mini_ork.runtime import Options
from mini_ork.vcs.remote import fetch_ref
from mini_ork.vcs.repository import Repository, find_repository
from mini_ork.vcs.trees import edit_tree
from mini_ork.verify.dependencies.build_products import builds_folder
from mini_ork.verify.sites import IMAGE_VARIABLE

_VERDICTS = {0: "PROVEN", 1: "REFUTED", 3: "UNVERIFIED", 4: "WAITING"}
_PASSING = {"unproven": (0,), "refuted": (0, 3)}
_ARCHIVE = "cache.tar"
_LONGEST_JOB = 5 * 24 * 3600  # GitHub's limit, in seconds. The job's own time-out comes first.


def judge() -> int:
    """Judge the merge commit that GitHub made against its first parent."""
    event_name, fail_on = _variable("GITHUB_EVENT_NAME"), _variable("INPUT_FAIL_ON")
    if event_name != "pull_request":
        raise MiniOrkError(f"the action does not judge on {event_name}", "start the workflow on pull_request")
    if fail_on not in _PASSING:
        raise MiniOrkError(f'fail-on is "{fail_on}"', "give unproven or refuted")
    pull = json.loads(Path(_variable("GITHUB_EVENT_PATH")).read_bytes())["pull_request"]
    head = _variable("GITHUB_SHA")
    base = _first_parent(find_repository(Path.cwd()), head)
    try:
        _restore(find_candidate(base, head, Options()))
    except (httpx.HTTPError, tarfile.TarError, zipfile.BadZipFile) as error:
        click.echo(f"The base's cache could not be read ({type(error).__name__}). Has the job `actions: read`?")

    arguments = ["--base", base, "--head", head, "--format", "github", "--summary", _variable("GITHUB_STEP_SUMMARY")]
    tests = (line.strip() for line in _variable("INPUT_OUTDATED_TESTS").splitlines())
    arguments += [f"--outdated-tests={test}" for test in tests if test]
    key, name = _variable("INPUT_API_KEY").strip(), _variable("INPUT_API_KEY_NAME")
    is_fork = (pull["head"]["repo"] or {}).get("id") != pull["base"]["repo"]["id"]
    if key and not is_fork:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise MiniOrkError("api-key-name is no variable's name", "give one such as OPENAI_API_KEY")
        task = Path(_variable("RUNNER_TEMP"), "mini-ork-task.md")
        task.write_text(f"{pull['title']}\n\n{pull['body'] or ''}", encoding="utf-8")
        arguments += [f"--issue-file={task}", f"--budget={_variable('INPUT_BUDGET')}"]
        done = _mini_ork(["certify", *arguments], {name: key})
    else:
        done = _mini_ork(["verify", *arguments], {})
    click.echo(done.stdout, nl=False)
    if not done.stdout:
        raise MiniOrkError("nothing was judged", "read the lines above")
    _set_outputs(verdict=_VERDICTS.get(done.code, "UNVERIFIED"))
    return 0 if done.code in _PASSING[fail_on] else done.code


def fill_cache() -> int:
    """Verify a change of no effect on the pushed commit, and pack what that commit's own code left in the caches."""
    repository, base = find_repository(Path.cwd()), _variable("GITHUB_SHA")
    tree = edit_tree(repository, repository.resolve(f"{base}^{{tree}}"), written={"mini-ork-probe": b""})
    head = repository.commit(tree, base, "Add an empty file")
    done = _mini_ork(["verify", "--base", base, "--head", head, "--format", "github"], {})
    if not done.stdout:
        raise MiniOrkError("the tests could not be started", "read the lines above")
    path = Path(_variable("RUNNER_TEMP"), "mini-ork-cache", _ARCHIVE)
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w") as archive:
        for name, folder in _cache_folders(find_candidate(base, head, Options())).items():
            if folder.is_dir():
                archive.add(folder, name)
    _set_outputs(name=_artifact_name(base), path=str(path))
    return 0


def _first_parent(repository: Repository, merge: str) -> str:
    if not repository.resolve(f"{merge}^1"):
        try:
            fetch_ref(repository.root, "origin", merge, "refs/mini-ork/merge", depth=2)
        except MiniOrkError as error:
            message = "the clone lacks the pull request's merge commit or its base, and they could not be fetched"
            raise MiniOrkError(message, "give actions/checkout `fetch-depth: 2`, and no `ref`") from error
    return repository.resolve(f"{merge}^1")


def _mini_ork(arguments: list[str], keys: dict[str, str]) -> Finished:
    """Run a command without the action's inputs. Its log can quote the project, so the runner obeys nothing in it."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("INPUT_")} | keys
    if image := _variable("ImageVersion"):  # Only GitHub's own runners have it.
        env[IMAGE_VARIABLE] = f"{_variable('ImageOS')} {image}"
    done = run_process(Command([sys.executable, "-I", "-m", "mini_ork", *arguments], Path.cwd(), env, _LONGEST_JOB))
    token = secrets.token_hex()
    click.echo(f"::stop-commands::{token}\n{done.stderr}\n::{token}::")
    return done


def _cache_folders(found: Candidate) -> dict[str, Path]:
    return {
        "baselines": found.context.home / "cache" / "baselines",
        "builds": builds_folder(found.repository.common_dir),
    }


def _artifact_name(commit: str) -> str:
    return "-".join(["mini-ork", *map(_variable, ("GITHUB_JOB", "RUNNER_OS", "RUNNER_ARCH")), commit])


def _restore(found: Candidate) -> None:
    with tempfile.TemporaryFile() as download:
        if not _download(found.fork.commit, download):
            click.echo("The base has no cache. Start this workflow on push too, to make one.")
            return
        with zipfile.ZipFile(download) as zipped, tempfile.TemporaryDirectory() as unpacked:
            with zipped.open(_ARCHIVE) as file, tarfile.open(fileobj=file, mode="r|") as archive:
                archive.extractall(unpacked, filter="data")
            for name, folder in _cache_folders(found).items():
                if Path(unpacked, name).is_dir() and not folder.exists():
                    folder.parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(Path(unpacked, name), folder)
    click.echo("The base's cache is restored.")


def _download(base: str, target: IO[bytes]) -> bool:
    """Fetch the artifact of a run that a push of `base` started. Any other run may have executed a pull request."""
    address = f"{_variable('GITHUB_API_URL')}/repos/{_variable('GITHUB_REPOSITORY')}/actions/"
    headers = {"Authorization": f"Bearer {_variable('INPUT_TOKEN')}", "Accept": "application/vnd.github+json"}
    with httpx.Client(base_url=address, headers=headers, timeout=60, follow_redirects=True) as client:

        def listed(path: str, field: str, **query: str) -> Any:
            return client.get(path, params={**query, "per_page": "100"}).raise_for_status().json()[field]

        for run in listed("runs", "workflow_runs", event="push", head_sha=base):
            for artifact in listed(f"runs/{run['id']}/artifacts", "artifacts", name=_artifact_name(base)):
                if not artifact["expired"]:
                    with client.stream("GET", f"artifacts/{artifact['id']}/zip") as response:
                        target.writelines(response.raise_for_status().iter_bytes())
                    return True
    return False


def _variable(name: str) -> str:
    return getenv(name) or ""


def _set_outputs(**outputs: str) -> None:
    with Path(_variable("GITHUB_OUTPUT")).open("a", encoding="utf-8") as file:
        file.writelines(f"{name}={value}\n" for name, value in outputs.items())


if __name__ == "__main__":
    try:
        sys.exit({"judge": judge, "fill-cache": fill_cache}[sys.argv[1]]())
    except MiniOrkError as failure:
        click.echo(workflow_command("error", f"{failure.message}\nFix: {failure.fix}", title="mini-ork"))
        sys.exit(2)
