"""Seatbelt, on macOS: a profile for sandbox-exec(1) that denies whatever the policy does not list."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from mini_ork.dispatch.sandbox.policy import SandboxPolicy, environment_without_mounts
from mini_ork.process.command import Command, Finished, run_process

PROGRAM = "/usr/bin/sandbox-exec"

# Services and sysctls are named one by one: others hold the keychain, the clipboard and other processes' environments.
_BASE = """\
(version 1)
(deny default)
(deny process-info*)
(allow process-exec* process-fork)
(allow process-info* signal (target self) (target same-sandbox))
(allow system-info)
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name-prefix "kern.max") (sysctl-name-prefix "sysctl.") (sysctl-name-prefix "net.routetable.")
  (sysctl-name "kern.argmax") (sysctl-name "kern.boottime") (sysctl-name "kern.hostname") (sysctl-name "kern.ngroups")
  (sysctl-name "kern.secure_kernel") (sysctl-name "kern.usrstack64") (sysctl-name "kern.version")
  (sysctl-name "vm.loadavg"))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.notification_center") (global-name "com.apple.system.logger")
  (global-name "com.apple.logd") (global-name "com.apple.bsd.dirhelper"))
(allow ipc-posix-sem* ipc-posix-shm*)
(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(allow system-socket (socket-domain AF_UNIX))"""
_INTERNET_SOCKETS = "(allow system-socket (socket-domain AF_INET) (socket-domain AF_INET6))"
_NETWORK = """\
(allow system-socket)
(allow network-outbound (remote ip "*:*") (path "/private/var/run/mDNSResponder") (path "/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))
(allow mach-lookup
  (global-name "com.apple.dnssd.service") (global-name "com.apple.trustd.agent") (global-name "com.apple.networkd")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))"""
_BEHIND_A_LINK = re.compile(r"/private(/(?:etc|var|tmp)(?:/.*)?)")


def run(command: Command, policy: SandboxPolicy) -> Finished:
    file = policy.scratch / "profile.sb"
    file.write_text(profile(policy, command.listens), encoding="utf-8")
    # /usr/bin/git and cc are shims that keep a cache of where the real tools are. The user's own must stay unwritable.
    env = {**environment_without_mounts(command.env, policy), "xcrun_db": str(policy.scratch / "tmp/xcrun_db")}
    finished = run_process(command._replace(argv=[PROGRAM, "-f", str(file), *command.argv], env=env))
    if finished.code and not finished.stdout and finished.stderr.startswith("sandbox-exec: "):  # It never started.
        return finished._replace(code=127 if "No such file" in finished.stderr else 126)
    return finished


def profile(policy: SandboxPolicy, listens: Iterable[int] = ()) -> str:
    files = (f"{view.root}/{name}" for view in policy.views for name in sorted(view.files))
    folders = _filters("subpath", [*policy.listed, *(view.root for view in policy.views)])
    rules = [_BASE]
    rules += [f"(allow file-read-data (require-all {each} (vnode-type DIRECTORY)))" for each in folders]
    for each in (*_filters("subpath", [*policy.read, *policy.write]), *_filters("literal", files)):
        rules.append(f"(allow file-read* file-map-executable {each})")
    for each in _filters("subpath", policy.write):
        rules.append(f"(allow file-write* file-ioctl network-bind network-inbound network-outbound {each})")
    rules += [f"(allow network-outbound {each})" for each in _filters("subpath", policy.sockets)]
    for port in (*policy.ports, *listens):
        rules += [_INTERNET_SOCKETS, f'(allow network-outbound (remote tcp "localhost:{port}"))']
        rules.append(f'(allow network-bind network-inbound (local tcp "localhost:{port}"))')
    if policy.network:
        rules.append(_NETWORK)
    return "\n".join(dict.fromkeys(rules)) + "\n"


def _filters(kind: str, paths: Iterable[Path | str]) -> Iterator[str]:
    """/etc, /var and /tmp are links into /private, so those get both spellings. A profile has no control characters."""
    for path in map(str, paths):
        if not re.search(r"[\x00-\x1f\x7f]", path):
            short = _BEHIND_A_LINK.fullmatch(path)
            for spelling in (path, short[1]) if short else (path,):
                quoted = spelling.replace("\\", "\\\\").replace('"', '\\"')
                yield f'({kind} "{quoted}")'
