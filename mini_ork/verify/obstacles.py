"""Tells from a test's output that the sandbox or a missing service stopped it, and what would let it run. No I/O."""

import json
import re
from pathlib import PurePosixPath

_NO_NETWORK = re.compile(
    r"Temporary failure in name resolution|Name or service not known|nodename nor servname|Network is unreachable"
    r"|getaddrinfo (?:EAI_AGAIN|ENOTFOUND)|ENETUNREACH|Could not resolve host|could not translate host name"
    r"|UnknownHostException|dial tcp: lookup|failed to lookup address"
)
_NO_SERVICE = re.compile(
    r"(?i:connection refused)|connect ECONNREFUSED|Connect call failed"
    r"|connection to server (?:at|on) [^\n]{0,300}failed|could not create socket|connection is bad"
    r"|(?:connect|listen) (?:EACCES|EPERM)|Can't connect to (?:local )?MySQL"
)
_DENIED = re.compile(r"(?:\] |: |\()(?i:permission denied|operation not permitted|read-only file system)(?! for )")
_SOCKET_CALL = re.compile(r"\bsocket\.py|\.(?:connect|bind)\(|create_connection|(?:dial|listen) tcp")
_SOCKET_FILE = re.compile(r"""(?:on socket|through socket|connect E[A-Z]+|dial unix) ["']?(/[^\s"':]+)""")
_PORT = re.compile(r"""(?:\bport[ =]|(?:localhost|127\.0\.0\.1|::1\]?)(?::|["'], ))(\d{2,5})\b""")
_PATH = re.compile(r"""(?<![\w.])/[^\s"':]+""")


def remedy(output: str) -> str | None:
    if _NO_NETWORK.search(output):
        return _grant("network: true")
    if socket_file := _SOCKET_FILE.search(output):
        return _service(f"sockets: [{json.dumps(socket_file[1])}]")
    denied = next((line for line in reversed(output.splitlines()) if _DENIED.search(line)), "")
    paths = [path for path in _PATH.findall(denied) if not path.startswith(("/bin/", "/usr/bin/"))]
    if _NO_SERVICE.search(output) or (denied and not paths and _SOCKET_CALL.search(output)):
        ports = _PORT.findall(output)
        return _service(f"ports: [{ports[-1] if ports else 'ITS_PORT'}]")
    if not paths:
        return None
    if "read-only" in denied.lower():
        return _grant(f"write: [{json.dumps(str(PurePosixPath(paths[-1]).parent))}]")
    return f"{_grant(f'read: [{json.dumps(paths[-1])}]')} If the tests write there, list its folder under `write`."


def _grant(setting: str) -> str:
    return f"Add `sandbox: {{{setting}}}` to .mini-ork/config/project.yaml."


def _service(setting: str) -> str:
    return f"{_grant(setting)} If it is there already, start the service."
