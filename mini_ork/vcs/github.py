"""Every call to GitHub's `gh`: issues, pull requests, review threads, checks and permissions."""

import json
import re
import shutil
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from mini_ork.context import environ
from mini_ork.errors import MiniOrkError
from mini_ork.process.command import Command, run_process

BODY_LIMIT = 65_536  # Characters in a pull request's description.
_SECONDS = 300
_PAGE = 100
_URL = re.compile(r"https?://([\w.:-]+)/([\w.-]+)/([\w.-]+)/(issues|pull)/(\d+)(?:[/?#].*)?", re.ASCII)
_PULL_FIELDS = "--json=url,state,body,headRefName,headRefOid,isCrossRepository"
_FAILED = ("failure", "timed_out", "startup_failure", "error")
_PLAIN_OUTPUT = {"GH_PROMPT_DISABLED": "1", "GH_FORCE_TTY": "", "CLICOLOR_FORCE": "0", "GH_DEBUG": "0"}

_COMMENTS = "nodes { body state isMinimized author { __typename login } } pageInfo { hasNextPage endCursor }"
_THREADS = f"""query Threads($owner: String!, $name: String!, $number: Int!, $after: String) {{
  repository(owner: $owner, name: $name) {{ pullRequest(number: $number) {{
    reviewThreads(first: 50, after: $after) {{
      nodes {{ id isResolved path line comments(first: 20) {{ {_COMMENTS} }} }}
      pageInfo {{ hasNextPage endCursor }}
    }}
  }} }}
}}"""
_REPLIES = f"""query Replies($id: ID!, $after: String) {{
  node(id: $id) {{ ... on PullRequestReviewThread {{ comments(first: 100, after: $after) {{ {_COMMENTS} }} }} }}
}}"""


class GhFailed(MiniOrkError):
    """`gh` ran, and gave no answer that can be used."""


class Address(NamedTuple):
    """Where an issue or a pull request is."""

    host: str
    owner: str
    name: str
    kind: str  # "issues" or "pull".
    number: int

    @classmethod
    def parse(cls, url: str) -> "Address":
        if not (found := _URL.fullmatch(url)):
            fix = "give its number, or an address such as https://github.com/OWNER/REPO/issues/12"
            raise MiniOrkError(f'"{url[:100]}" is not the address of an issue', fix)
        return cls(found[1], found[2], found[3], found[4], int(found[5]))

    @property
    def reference(self) -> str:
        return f"{self.owner}/{self.name}#{self.number}"


class Comment(NamedTuple):
    author: str  # Empty for a deleted account, and for an app in a review thread.
    body: str


class Issue(NamedTuple):
    url: str
    is_open: bool
    title: str
    body: str
    comments: list[Comment]


class PullRequest(NamedTuple):
    url: str
    state: str  # "open", "closed" or "merged".
    body: str
    branch: str
    commit: str
    is_from_fork: bool

    @property
    def address(self) -> Address:
        return Address.parse(self.url)


class Thread(NamedTuple):
    path: str
    line: int | None  # None for a whole file, and where the line has changed since.
    comments: list[Comment]


class FailedCheck(NamedTuple):
    name: str
    output: str


def find_gh() -> str:
    if not (program := shutil.which("gh", path=environ().get("PATH"))):
        fix = "install it from https://cli.github.com, then run `gh auth login`"
        raise MiniOrkError("issues and pull requests need GitHub's `gh`, which is not on PATH", fix)
    return program


class GitHub:
    """The repository at `url`, or else the one that `gh` finds from the checkout."""

    def __init__(self, root: Path, url: str = "") -> None:
        self._root, self._url = root, url

    def issue(self, name: str) -> Issue:
        """By its number or address, without the comments that a moderator has hidden."""
        name = name.strip().removeprefix("#")
        if not (name.isascii() and name.isdigit()):
            _require_issue(name)
        found = self._json("issue", "view", name, "--json=url,state,title,body,comments")
        _require_issue(found["url"])  # Issues and pull requests share their numbers.
        shown = (each for each in found["comments"] if not each["isMinimized"])
        comments = [Comment((each["author"] or {}).get("login", ""), each["body"]) for each in shown]
        return Issue(found["url"], found["state"] == "OPEN", found["title"], found["body"], comments)

    def pull_request(self, number: int) -> PullRequest:
        return _pull_request(self._json("pr", "view", str(number), _PULL_FIELDS))

    def base_branch(self, number: int) -> str:
        return self._run("pr", "view", str(number), "--json=baseRefName", "--jq=.baseRefName")

    def pull_request_of(self, branch: str) -> PullRequest | None:
        """The branch's open pull request, or else its newest. A fork's branch of the same name is another branch."""
        listed = self._json("pr", "list", f"--head={branch}", "--state=all", "--limit=1000", _PULL_FIELDS)
        own = [each for each in map(_pull_request, listed) if not each.is_from_fork]
        return min(own, key=lambda each: each.state != "open", default=None)

    def open_pull_request(self, branch: str, base: str, title: str, body: str) -> str:
        """Returns its address."""
        new = (f"--head={branch}", f"--base={base}", f"--title={title}", "--body-file", "-")
        return self._run("pr", "create", *new, stdin=body).rpartition("\n")[2]

    def set_description(self, pull: Address, body: str) -> None:
        self._rest(pull, f"pulls/{pull.number}", "--method=PATCH", "--input=-", stdin=json.dumps({"body": body}))

    def unresolved_threads(self, pull: Address) -> Iterator[Thread]:
        after = None
        while True:
            data = self._graphql(pull, _THREADS, owner=pull.owner, name=pull.name, number=pull.number, after=after)
            page = data["repository"]["pullRequest"]["reviewThreads"]
            for each in page["nodes"]:
                if not each["isResolved"]:
                    yield Thread(each["path"], each["line"], list(self._comments(pull, each)))
            if not page["pageInfo"]["hasNextPage"]:
                return
            after = page["pageInfo"]["endCursor"]

    def _comments(self, pull: Address, thread: dict[str, Any]) -> Iterator[Comment]:
        """Without drafts and hidden comments."""
        page = thread["comments"]
        while True:
            for each in page["nodes"]:
                if each["state"] == "SUBMITTED" and not each["isMinimized"]:
                    # An app can have the same login as a person, whose permission is not the app's.
                    is_person = each["author"] and each["author"]["__typename"] == "User"
                    yield Comment(each["author"]["login"] if is_person else "", each["body"])
            if not page["pageInfo"]["hasNextPage"]:
                return
            after = page["pageInfo"]["endCursor"]
            page = self._graphql(pull, _REPLIES, id=thread["id"], after=after)["node"]["comments"]

    def may_write(self, pull: Address, login: str) -> bool:
        """GitHub reports the maintain role as "write", and the triage role as "read"."""
        try:
            answer = self._rest(pull, f"collaborators/{quote(login, safe='')}/permission")
        except GhFailed as error:
            if "(HTTP 404)" in error.message:
                return False
            raise
        return answer["permission"] in ("admin", "write")

    def failed_checks(self, pull: Address, commit: str) -> Iterator[FailedCheck]:
        """The commit's latest check runs and statuses that failed."""
        for run in self._listed(pull, f"commits/{commit}/check-runs", "check_runs"):
            if run["conclusion"] in _FAILED:
                output = run["output"]
                notes = self._listed(pull, f"check-runs/{run['id']}/annotations") if output["annotations_count"] else ()
                failures = (each for each in notes if each["annotation_level"] == "failure")
                lines = (f"{each['path']}:{each['start_line']}: {each['message']}" for each in failures)
                parts = (output["title"], output["summary"], *lines, output["text"])
                yield FailedCheck(run["name"], "\n".join(filter(None, parts)))
        for status in self._listed(pull, f"commits/{commit}/status", "statuses"):
            if status["state"] in _FAILED:
                yield FailedCheck(status["context"], status["description"] or "")

    def _listed(self, pull: Address, path: str, key: str = "") -> Iterator[Any]:
        for number in count(1):
            page = self._rest(pull, f"{path}?per_page={_PAGE}&page={number}")
            items = page[key] if key else page
            yield from items
            if len(items) < _PAGE:
                return

    def _rest(self, pull: Address, path: str, *flags: str, stdin: str = "") -> Any:
        endpoint = f"repos/{pull.owner}/{pull.name}/{path}"
        return self._json("api", endpoint, f"--hostname={pull.host}", *flags, stdin=stdin)

    def _graphql(self, pull: Address, query: str, **variables: object) -> Any:
        request = json.dumps({"query": query, "variables": variables})
        return self._json("api", "graphql", f"--hostname={pull.host}", "--input=-", stdin=request)["data"]

    def _json(self, *args: str, stdin: str = "") -> Any:
        try:
            return json.loads(self._run(*args, stdin=stdin))
        except ValueError:
            raise _failed(args, "its answer is not JSON, or is too long") from None

    def _run(self, *args: str, stdin: str = "") -> str:
        env = {**environ(), **_PLAIN_OUTPUT, **({"GH_REPO": self._url} if self._url else {})}
        done = run_process(Command([find_gh(), *args], self._root, env, _SECONDS, stdin))
        if done.code:
            said = done.stderr.strip() or f"exit status {done.code}"
            raise _failed(args, f"no answer in {_SECONDS} s" if done.timed_out else said)
        return done.stdout.strip()


def _failed(args: tuple[str, ...], said: str) -> GhFailed:
    fix = "check what you named, and your access with `gh auth status`; then try again"
    return GhFailed(f"`gh {' '.join(args[:2])}` failed: {said}", fix)


def _require_issue(url: str) -> None:
    if (address := Address.parse(url)).kind != "issues":
        raise MiniOrkError(
            f"{url} is a pull request", f"answer its review with `mini-ork revise --pr {address.number}`"
        )


def _pull_request(found: dict[str, Any]) -> PullRequest:
    head = found["headRefName"], found["headRefOid"], found["isCrossRepository"]
    return PullRequest(found["url"], found["state"].lower(), found["body"], *head)
