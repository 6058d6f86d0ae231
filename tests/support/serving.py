"""The real `mini-ork serve`, on a free port."""

import json
import os
import signal
import tempfile
from contextlib import contextmanager

import httpx
from httpx_sse import connect_sse


class Served:
    """`address` is as printed, with the token. `url` is without. `http` is a client that sends the token."""

    def __init__(self, process, log):
        self.process, self._log = process, log
        self.address = process.stdout.readline().strip()
        assert self.address, self.log
        self.url, self.token = self.address.split("/#token=")
        self.port = httpx.URL(self.url).port
        headers = {"Authorization": f"Bearer {self.token}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)

    @property
    def log(self):
        return os.pread(self._log.fileno(), 2**20, 0).decode()

    def page(self, name, **parameters):
        response = self.http.get(f"/api/pages/{name}", params=parameters)
        assert response.status_code == 200, response.text + self.log
        return response.json()

    def post(self, path, status=200, **body):
        response = self.http.post(f"/api/{path}", json=body)
        assert response.status_code == status, response.text + self.log
        return response.json()

    def start(self, recipe="job", kickoff="Fix the app"):
        return self.post("runs", recipe=recipe, kickoff=kickoff)["run_id"]

    @contextmanager
    def events(self, after=None, **parameters):
        """Each change, with its `id`. The stream is listening on entry: its opening `sync` has been read."""
        headers = {"Last-Event-ID": after} if after else {}
        with connect_sse(self.http, "GET", "/api/events", params=parameters, headers=headers, timeout=10) as source:
            changes = ({"id": each.id, **json.loads(each.data)} for each in source.iter_sse() if each.data)
            assert next(changes)["kind"] == "sync"
            yield changes

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(10)


@contextmanager
def serve(project, *args, env=None):
    options = {"env": {**os.environ, **(env or {})}, "start_new_session": True}
    with tempfile.TemporaryFile() as log, project.spawn("serve", "--port=0", *args, stderr=log, **options) as process:
        try:
            served = Served(process, log)
            try:
                yield served
            finally:
                served.http.close()
        finally:
            process.kill()
