"""`kind: behavioral`. The sandbox observes and the engine judges, so a recipe's own operators work."""

import json
import re
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.dispatch.vault import SHORTEST_SECRET, STRUCK, spellings
from mini_ork.errors import MiniOrkError
from mini_ork.verify.behavioral_checks import Check
from mini_ork.verify.behavioral_guest import Probe, Seen, Trouble
from mini_ork.verify.environment import project_environment
from mini_ork.verify.obstacles import add_setting
from mini_ork.verify.report import Report, clip, combine
from mini_ork.verify.withheld import Scene
from mini_ork.workflow.outcome import Result

BaseCheckout = Callable[[], AbstractContextManager[Path]]
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_CREDENTIAL = re.compile(r"(?i)auth|cookie|key|token|secret|password")
_PYTHON = {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
_GATEWAY = (502, 503, 504)
_REACH = "Is it running? The sandbox needs its port under `sandbox: {ports: [...]}`, or `network: true`."


class Observed(NamedTuple):
    seen: list[Seen]
    log: str


class Trial:
    """`scene.command` starts the observer in the workspace. `base` makes a checkout without the patch."""

    def __init__(
        self, settings: Mapping[str, Any], scene: Scene, base: BaseCheckout | None, clean: Callable[[str], str]
    ) -> None:
        self.service: Mapping[str, Any] = settings.get("service", {})
        self.checks = [Check.read(each) for each in settings["checks"]]
        self.probes = [(check, *labelled) for check in self.checks for labelled in check.probes()]
        self.scene, self.base, self._clean = scene, base, clean
        self.observed = Observed([], "")

    def report(self) -> Report:
        try:
            self.observed = self._observe(self.scene.command.cwd)
            report = combine(list(self._objections()) or [Report(Result.PASS, "")])
        except MiniOrkError as error:
            report = Report(Result.UNVERIFIED, f"{error.message}\nFix: {error.fix}")
        if report.verdict is Result.PASS:
            return report
        log = f"\n\nThe service printed:\n{self.observed.log}" if self.observed.log else ""
        return report._replace(detail=clip(self.struck(report.detail + log)))

    def exchanges(self) -> list[dict[str, Any]]:
        """Headers appear as they were written, so a variable's name stands for its value."""
        return [
            {"check": check.name, "relation": relation, "sent": self._evident(probe), "got": self._evident(seen)}
            for (check, relation, probe), seen in zip(self.probes, self.observed.seen, strict=False)
        ]

    def struck(self, text: str) -> str:
        for form in sorted({form for secret in self._secrets() for form in spellings(secret)}, key=len, reverse=True):
            text = text.replace(form, STRUCK)
        return self._clean(text)

    def _evident(self, record: Probe | Seen) -> dict[str, Any]:
        return {key: self._without_keys(value) for key, value in record._asdict().items() if value not in ("", (), {})}

    def _without_keys(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: self._without_keys(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._without_keys(each) for each in value]
        return self.struck(value) if isinstance(value, str) else value

    def _secrets(self) -> list[str]:
        env = self.scene.command.env
        headers = [header for check in self.checks for header in check.probe.headers.items()]
        named = [env.get(name, "") for _, value in headers for name in _VARIABLE.findall(value)]
        passed = [value for name, value in env.items() if _CREDENTIAL.search(name)]
        written = [v.rpartition(" ")[2] for name, v in headers if _CREDENTIAL.search(name) and not _VARIABLE.search(v)]
        return [secret for secret in (*named, *passed, *written) if len(secret) >= SHORTEST_SECRET]

    def _observe(self, checkout: Path, count: int | None = None) -> Observed:
        probes = [self._filled(probe) for *_, probe in self.probes[:count]]
        job = {"service": dict(self.service), "probes": probes}
        env = project_environment(self.scene.command.env, checkout, ".", [self.scene.repo]) | _PYTHON
        command = self.scene.command._replace(cwd=checkout, env=env, stdin=json.dumps(job))
        if checkout != self.scene.command.cwd:
            command = command._replace(writable=(checkout,))
        if "start" in self.service:
            port = _free_port()
            command = command._replace(env={**command.env, "PORT": str(port)}, listens=(port,))
        finished = self.scene.launch(command)
        if finished.timed_out:
            raise MiniOrkError(f"It timed out after {finished.seconds:.0f} s.", "raise timeout_seconds")
        if finished.code:
            raise MiniOrkError(f"The observer exited {finished.code}.\n{finished.stderr}", "resume the run")
        try:
            data = json.loads(finished.stdout)
        except ValueError:
            raise MiniOrkError("The answers come to more than 8 MiB.", "share the checks among verifiers") from None
        return Observed([Seen(*each) for each in data["seen"]], data["log"])

    def _filled(self, probe: Probe) -> Probe:
        def value_of(found: re.Match[str]) -> str:
            if found[1] not in self.scene.command.env:
                raise MiniOrkError(f"A header needs {found[0]}, which is not set.", add_setting(f"env: [{found[1]}]"))
            return self.scene.command.env[found[1]]

        return probe._replace(headers={name: _VARIABLE.sub(value_of, text) for name, text in probe.headers.items()})

    def _objections(self) -> Iterator[Report]:
        seen = iter(self.observed.seen)
        for check in self.checks:
            answers = list(islice(seen, len(check.probes())))
            if stop := self._unanswered(check, answers):
                yield stop._replace(detail=f"{check.name}: {stop.detail}")
                return
            yield from (Report(result, f"{check.name}: {why}") for result, why in check.objections(answers))

    def _unanswered(self, check: Check, answers: Sequence[Seen]) -> Report | None:
        last, reached = answers[-1], "url" in self.service
        why = f"{last.text}.\n{last.stderr}".strip()
        if reached and any(each.status in _GATEWAY and not check.accepts(each.status) for each in answers):
            return Report(Result.UNVERIFIED, "a gateway says that the service is unavailable.")
        if not last.trouble:
            return None
        if last.trouble == Trouble.BEYOND:
            return Report(Result.UNVERIFIED, why)
        if reached:
            return Report(Result.UNVERIFIED, f"{why}\n{_REACH}")
        if last.trouble == Trouble.DROPPED:
            return Report(Result.FAIL, why)
        if self._base_answers():
            return Report(Result.FAIL, f"{why}\nWithout the patch it answers.")
        return Report(Result.UNVERIFIED, f"{why}\nNothing shows that the patch is the cause.")

    def _base_answers(self) -> bool:
        if self.base is None:
            return False
        with self.base() as checkout:
            return not self._observe(checkout, len(self.observed.seen)).seen[-1].trouble


def _free_port() -> int:
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        return int(spare.getsockname()[1])
