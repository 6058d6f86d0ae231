"""A GitHub for the real `gh`, on a Unix socket: one repository, whose branches are those of a bare one.

It answers the REST paths and GraphQL operations that are used, in GitHub's documented shapes and with its paging.
"""

import json
import os
import re
import socketserver
import tempfile
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from support.repos import git

HOST = "github.localhost"
WEB = f"http://{HOST}/acme/app"
REPOSITORY = {
    "id": "R_1",
    "name": "app",
    "owner": {"login": "acme"},
    "hasIssuesEnabled": True,
    "viewerPermission": "WRITE",
    "defaultBranchRef": {"name": "main"},
}


def comment(login, body, kind="User", **more):
    author = login and {"__typename": kind, "login": login}
    return {"author": author, "body": body, "state": "SUBMITTED", "isMinimized": False, **more}


def thread(*comments, resolved=False):
    return {"isResolved": resolved, "path": "limits.py", "line": 2, "comments": list(comments)}


def connection(nodes, field, query, after=None):
    """The page that the query asks of this field."""
    size = int(re.search(rf"{field}\(first: ?(\d+)", query)[1])
    assert size <= 100
    start = int(after or 0)
    page = {"hasNextPage": start + size < len(nodes), "endCursor": str(start + size)}
    return {"nodes": nodes[start : start + size], "pageInfo": page, "totalCount": len(nodes)}


class GitHub:
    def __init__(self, project, gh):
        folder = project.path.parent
        self.bare = folder / "remote.git"
        git(folder, "clone", "-q", "--bare", project.path, self.bare)
        ssh = project.write(folder / "ssh", f'#!/bin/sh\nfor last; do :; done\nexec ${{last%% *}} "{self.bare}"\n')
        ssh.chmod(0o755)
        project.git("config", "core.sshCommand", ssh)
        project.git("config", "ssh.variant", "simple")
        project.git("remote", "add", "origin", f"git@{HOST}:acme/app.git")
        self.issues, self.pulls, self.threads, self.permissions = {}, {}, [], {}
        self.check_runs, self.annotations, self.statuses = [], [], []
        self.refuse, self.queries = "", []  # A request that has the text of `refuse` gets a 403.
        self._folder = tempfile.TemporaryDirectory()  # A socket's path must be short.
        socket = Path(self._folder.name) / "s"
        project.write(socket.with_name("config.yml"), f'version: "1"\nhttp_unix_socket: {socket}\n')
        self.env = {
            "PATH": f"{Path(gh).parent}{os.pathsep}{os.environ['PATH']}",
            "GH_CONFIG_DIR": self._folder.name,
            "GH_HOST": HOST,
            "GH_TOKEN": "dummy",
            "GH_REPO": "",
            "GH_NO_UPDATE_NOTIFIER": "1",
            "GH_TELEMETRY": "false",
        }
        self._server = socketserver.ThreadingUnixStreamServer(str(socket), _Handler)
        self._server.github = self
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        self._folder.cleanup()

    def add_issue(self, number, title, body, comments=()):
        self.issues[number] = {"title": title, "body": body, "comments": list(comments)}

    def add_pull(self, branch, body="", **more):
        number = 100 + len(self.pulls)
        own = {"id": f"PR_{number}", "number": number, "url": f"{WEB}/pull/{number}", "state": "OPEN"}
        branches = {"headRefName": branch, "baseRefName": "main", "isCrossRepository": False}
        self.pulls[number] = {**own, **branches, "body": body, **more}
        return self.pulls[number]

    def _pull(self, pull):
        tip = pull.get("headRefOid") or git(self.bare, "rev-parse", pull["headRefName"]).strip()
        return {**pull, "headRefOid": tip}

    def graphql(self, query, given):
        self.queries.append(query)
        match re.match(r"\s*(?:.*?\b)??(?:query|mutation) (\w+)", query, re.DOTALL)[1]:
            case "RepositoryInfo":
                return {"repository": REPOSITORY}
            case "IssueByNumber":
                number = given["number"]
                if number in self.pulls:
                    found = {"__typename": "PullRequest", **self.pulls[number], "comments": []}
                else:
                    own = {"__typename": "Issue", "id": str(number), "url": f"{WEB}/issues/{number}", "state": "OPEN"}
                    found = {**own, **self.issues[number]}
                found["comments"] = connection(found["comments"], "comments", query)
                return {"repository": {"hasIssuesEnabled": True, "issue": found}}
            case "CommentsForIssue":
                page = connection(self.issues[int(given["id"])]["comments"], "comments", query, given["endCursor"])
                page["nodes"] = [_as_issue_comment(each) for each in page["nodes"]]
                return {"node": {"comments": {"nodes": page["nodes"], "pageInfo": page["pageInfo"]}}}
            case "PullRequestByNumber":
                return {"repository": {"pullRequest": self._pull(self.pulls[given["pr_number"]])}}
            case "PullRequestList" | "PullRequestForBranch":
                branch, states = given.get("headBranch") or given["headRefName"], given.get("state") or given["states"]
                found = [each for each in self.pulls.values() if each["headRefName"] == branch]
                nodes = [self._pull(each) for each in reversed(found) if each["state"] in states]
                return {"repository": {"pullRequests": {"nodes": nodes, "totalCount": len(nodes)}}}
            case "PullRequestCreate":
                new = given["input"]
                assert len(new["body"]) <= 65536
                pull = self.add_pull(
                    new["headRefName"], new["body"], title=new["title"], baseRefName=new["baseRefName"]
                )
                return {"createPullRequest": {"pullRequest": self._pull(pull)}}
            case "Threads":
                nodes = [
                    {**each, "id": str(index), "comments": connection(each["comments"], "comments", query)}
                    for index, each in enumerate(self.threads)
                ]
                page = connection(nodes, "reviewThreads", query, given["after"])
                return {"repository": {"pullRequest": {"reviewThreads": page}}}
            case "Replies":
                comments = self.threads[int(given["id"])]["comments"]
                return {"node": {"comments": connection(comments, "comments", query, given["after"])}}
        raise LookupError(query)

    def rest(self, method, path, query, body):
        size, page = min(int(query.get("per_page", [30])[0]), 100), int(query.get("page", [1])[0])
        window = slice((page - 1) * size, page * size)
        match method, path.removeprefix("/repos/acme/app/").split("/"):
            case "GET", ["collaborators", login, "permission"]:
                return {"permission": self.permissions[login]}
            case "GET", ["commits", _, "check-runs"]:
                return {"total_count": len(self.check_runs), "check_runs": self.check_runs[window]}
            case "GET", ["check-runs", _, "annotations"]:
                return self.annotations[window]
            case "GET", ["commits", _, "status"]:
                return {"total_count": len(self.statuses), "statuses": self.statuses[window]}
            case "PATCH", ["pulls", number]:
                assert len(body["body"]) <= 65536
                self.pulls[int(number)].update(body)
                return {"number": int(number), **body}
        raise LookupError(path)


def _as_issue_comment(given):
    author = given["author"] and {"login": given["author"]["login"]}
    return {"author": author, "body": given["body"], "isMinimized": given["isMinimized"]}


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        github, url = self.server.github, urlsplit(self.path)
        text = self._body().decode()
        body = json.loads(text or "{}")
        try:
            if github.refuse and github.refuse in f"{self.command} {self.path} {text}":
                status, answer = 403, {"message": "Resource not accessible by integration"}
            elif url.path == "/graphql":
                status, answer = 200, {"data": github.graphql(body["query"], body.get("variables"))}
            else:
                status, answer = 200, github.rest(self.command, url.path, parse_qs(url.query), body)
        except LookupError as error:
            missing = {"errors": [{"type": "NOT_FOUND", "message": f"Could not resolve {error}"}]}
            status, answer = (200, missing) if url.path == "/graphql" else (404, {"message": "Not Found"})
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json; charset=utf-8")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    do_GET = do_POST = do_PATCH = answer

    def log_message(self, *args):
        pass
