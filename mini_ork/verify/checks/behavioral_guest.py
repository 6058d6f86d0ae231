"""The half of a behavioural verifier that runs in the sandbox. It observes, and is never told what is expected."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from enum import StrEnum
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import IO, Any, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from mini_ork.verify.report import CANNOT_START

LARGEST_BODY = 2 * 1024 * 1024
_LOG_BYTES = 4000


class Probe(NamedTuple):
    """One request, or one run of a command."""

    command: str = ""
    args: Sequence[str] = ()
    method: str = "GET"
    path: str = "/"
    query: Mapping[str, Any] = {}
    headers: Mapping[str, str] = {}
    body: Any = None  # Text is sent as it is, and anything else as JSON.
    seconds: float = 30

    @property
    def payload(self) -> bytes | None:
        if self.body is None:
            return None
        return (self.body if isinstance(self.body, str) else json.dumps(self.body)).encode()

    @property
    def target(self) -> str:
        lists = {name: value if isinstance(value, list) else [value] for name, value in self.query.items()}
        pairs = [(name, v if isinstance(v, str) else json.dumps(v)) for name, values in lists.items() for v in values]
        path = quote(self.path, safe="/%?&=:@!$'()*+,;[]")
        return f"{path}{'&' if '?' in path else '?'}{urlencode(pairs)}" if pairs else path


class Trouble(StrEnum):
    SILENT = "silent"  # It never started, or did not answer in time.
    DROPPED = "dropped"  # It was there, and broke off.
    BEYOND = "beyond"  # A limit of the verifier, which says nothing of the work.


class Observation(NamedTuple):
    status: int = 0
    text: str = ""  # The body or stdout; with `trouble`, what went wrong.
    stderr: str = ""
    trouble: str = ""


class Observer:
    def __init__(self, service: Mapping[str, Any], env: Mapping[str, str], log: IO[bytes]) -> None:
        self.service, self.env, self.log = service, env, log
        self.url = urlsplit(service.get("url") or f"http://127.0.0.1:{env.get('PORT')}")

    def observe(self, probes: Sequence[Probe]) -> list[Observation]:
        """Up to the first that gets no answer."""
        if self.service and (stop := self._wait(self._start())):
            return [stop]
        seen: list[Observation] = []
        for probe in probes:
            seen.append(self._run(probe) if probe.command else self._ask(probe))
            if seen[-1].trouble:
                break
        return seen

    def _start(self) -> subprocess.Popen[bytes] | None:
        """The engine ends it, with everything else that this program started."""
        if "start" not in self.service:
            return None
        socket.create_server(("127.0.0.1", int(self.env["PORT"]))).close()  # Or a stranger would be answering.
        argv = ["bash", "-c", self.service["start"]]
        return subprocess.Popen(argv, env=self.env, stdin=subprocess.DEVNULL, stdout=self.log, stderr=self.log)

    def _wait(self, process: subprocess.Popen[bytes] | None) -> Observation | None:
        seconds = self.service.get("ready_seconds", 30 if process else 2)
        deadline = time.monotonic() + seconds
        while not self._ready(max(deadline - time.monotonic(), 0.1)):
            if process and process.poll():  # One that exits 0 may have left a daemon.
                return Observation(
                    0, f"the service exited {process.returncode} before it was ready", "", Trouble.SILENT
                )
            if time.monotonic() > deadline:
                return Observation(0, f"the service was not ready within {seconds:g} s", "", Trouble.SILENT)
            time.sleep(0.03)
        return None

    def _ready(self, seconds: float) -> bool:
        if "ready" in self.service:
            return 200 <= self._ask(Probe(path=self.service["ready"], seconds=seconds)).status < 300
        with suppress(OSError), closing(self._connection(seconds)) as connection:
            connection.connect()
            return True
        return False

    def _connection(self, seconds: float) -> HTTPConnection:
        """It follows no redirect and uses no proxy, so a request goes nowhere but to the service."""
        return (HTTPSConnection if self.url.scheme == "https" else HTTPConnection)(self.url.netloc, timeout=seconds)

    def _ask(self, probe: Probe) -> Observation:
        typed = {} if isinstance(probe.body, str | None) else {"content-type": "application/json"}
        headers = typed | {name.lower(): value for name, value in probe.headers.items()}
        try:
            with closing(self._connection(probe.seconds)) as connection:
                connection.request(probe.method, self.url.path.rstrip("/") + probe.target, probe.payload, headers)
                response = connection.getresponse()
                body = response.read(LARGEST_BODY + 1)
                if response.length and len(body) <= LARGEST_BODY:
                    raise HTTPException("the body is shorter than its Content-Length")
                return _answer(response.status, body)
        except TimeoutError:
            return Observation(0, f"no answer came within {probe.seconds:g} s", "", Trouble.SILENT)
        except (OSError, HTTPException) as error:
            return Observation(0, f"the service gave no whole answer ({type(error).__name__})", "", Trouble.DROPPED)
        except ValueError:  # Its message would quote the header, which may be a key.
            return Observation(0, "a header holds a character that HTTP does not allow", "", Trouble.BEYOND)

    def _run(self, probe: Probe) -> Observation:
        argv = ["bash", "-c", probe.command, "check", *probe.args]
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:  # A straggler would hold a pipe open.
            try:
                ran = subprocess.run(
                    argv, env=self.env, input=probe.payload or b"", stdout=out, stderr=err, timeout=probe.seconds
                )
            except subprocess.TimeoutExpired:
                return Observation(0, f"it did not end within {probe.seconds:g} s", _tail(err), Trouble.SILENT)
            if ran.returncode in CANNOT_START:
                return Observation(ran.returncode, "it could not start", _tail(err), Trouble.SILENT)
            out.seek(0)
            return _answer(ran.returncode, out.read(LARGEST_BODY + 2).removesuffix(b"\n"))._replace(stderr=_tail(err))


def _answer(status: int, body: bytes) -> Observation:
    if len(body) > LARGEST_BODY:
        return Observation(status, f"the answer is larger than {LARGEST_BODY >> 20} MiB", "", Trouble.BEYOND)
    return Observation(status, body.decode("utf-8-sig", errors="backslashreplace"))


def _tail(file: IO[bytes]) -> str:
    """Whole lines only: half a key would not be recognised, and redacted."""
    start = max(0, os.fstat(file.fileno()).st_size - _LOG_BYTES)
    text = os.pread(file.fileno(), _LOG_BYTES, start).decode(errors="replace")
    return text.partition("\n")[2] if start else text


def main() -> None:
    job = json.load(sys.stdin)
    with tempfile.TemporaryFile() as log:
        seen = Observer(job["service"], os.environ, log).observe([Probe(*probe) for probe in job["probes"]])
        sys.stdout.buffer.write(json.dumps({"seen": seen, "log": _tail(log)}, ensure_ascii=False).encode())


if __name__ == "__main__":
    main()
