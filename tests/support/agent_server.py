"""Runs a command beside a scripted model that speaks the three agent CLIs' APIs. Start it under `unshare -n`.

    agent_server.py SCRIPT LOG COMMAND...

SCRIPT maps words of a prompt to its turns. A turn is a reply, an HTTP status, or a tool call as [name, arguments].
One of the form {"first": SHELL_LINE, "then": TURN} runs that line first, and with no "then" it never answers.
LOG gets a line of JSON for each request. With a vendor.pem beside SCRIPT, the server is also an HTTPS proxy that itself
answers for every host, so it can play the vendors, who give KEY for REFRESH once.
"""

import base64
import fcntl
import json
import socket
import ssl
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8099
KEY = "dummy-key-for-tests"
REFRESH, NEXT_REFRESH = "dummy-refresh-one", "dummy-refresh-two"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def messages(turn, id):
    if isinstance(turn, str):
        block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": turn}, "end_turn"
    else:
        block, stop = {"type": "tool_use", "id": id, "name": turn[0], "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(turn[1])}
    usage = {"input_tokens": 70, "cache_read_input_tokens": 30, "output_tokens": 0}
    message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    yield {"type": "message_start", "message": message}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 10}}
    yield {"type": "message_stop"}


def responses(turn, id):
    if isinstance(turn, str):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": turn}]}
    else:
        namespace, _, name = turn[0].rpartition(".")
        item = {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(turn[1])}
        item["namespace"] = namespace or None
        if isinstance(turn[1], str):
            item = {"type": "custom_tool_call", "call_id": id, "name": name, "input": turn[1]}
    usage = {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 30}, "output_tokens": 10}
    item |= {"id": f"item_{id}", "status": "completed"}
    yield {"type": "response.created", "response": {"id": id, "created_at": 1, "model": "m"}}
    yield {"type": "response.output_item.added", "output_index": 0, "item": item}
    if isinstance(turn, str):
        yield {"type": "response.output_text.delta", "item_id": item["id"], "delta": turn}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    yield {"type": "response.completed", "response": {"id": id, "usage": {**usage, "total_tokens": 110}}}


def completions(turn, id):
    if isinstance(turn, str):
        delta, stop = {"content": turn}, "stop"
    else:
        function = {"name": turn[0], "arguments": json.dumps(turn[1])}
        delta, stop = {"tool_calls": [{"index": 0, "id": id, "type": "function", "function": function}]}, "tool_calls"
    usage = {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 30}, "completion_tokens": 10}
    yield {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]}
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": stop}], "usage": usage}


APIS = {"messages": messages, "responses": responses, "completions": completions}


def jwt(expiry, signature):
    claims = {"exp": expiry, "https://api.openai.com/auth": {"chatgpt_account_id": "a", "chatgpt_plan_type": "plus"}}
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.{signature}"


class Model(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_response_only(200)
        self.end_headers()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.server.certificate)
        with suppress(OSError), tls.wrap_socket(self.connection, server_side=True) as inner:
            Model(inner, self.client_address, self.server)

    def do_GET(self):
        self.record("")
        account = {"id": "a", "workspace_backend_origin": "NO_CONSTRAINT", "account_routing_override": "NO_CONSTRAINT"}
        status = 200 if self.path.endswith("/accounts/check") else 404  # Codex asks before it uses a subscription.
        self.answer(status, "application/json", json.dumps({"accounts": [account]}))

    def record(self, body):
        request = {"host": self.headers["Host"], "path": self.path, "headers": str(self.headers), "body": body}
        with self.server.log.open("a") as log:
            print(json.dumps(request), file=log)

    def refresh(self, body):
        if REFRESH not in body or not self.server.unused_refresh.acquire(blocking=False):
            return self.answer(400, "application/json", '{"error": "invalid_grant"}')
        time.sleep(0.5)  # Long enough for two calls to want it at once.
        tokens = {"access_token": jwt(2**32, KEY), "id_token": jwt(2**32, "id"), "refresh_token": NEXT_REFRESH}
        grant = {**tokens, "expires_in": 28800, "scope": "user:inference"}
        return self.answer(200, "application/json", json.dumps(grant))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode(errors="replace")
        self.record(body)
        if self.path.endswith("/oauth/token"):
            return self.refresh(body)
        turns = next((turns for words, turns in self.server.script.items() if words in body), ["done"])
        number = sum(f'call_turn{each}"' in body for each in range(len(turns)))
        api = APIS.get(self.path.partition("?")[0].rpartition("/")[2])
        turn = turns[number] if api else 404
        turn = turn if KEY in str(self.headers) else 401
        if isinstance(turn, dict):
            subprocess.run(turn["first"], shell=True, check=True, stdout=subprocess.DEVNULL)
            if (turn := turn.get("then")) is None:
                return self.rfile.read()
        if isinstance(turn, int):
            return self.answer(turn, "application/json", json.dumps({"error": {"type": "error", "message": "no"}}))
        events = api(turn, f"reply{len(body)}" if isinstance(turn, str) else f"call_turn{number}")
        stream = "".join(f"event: {each.get('type', 'message')}\ndata: {json.dumps(each)}\n\n" for each in events)
        return self.answer(200, "text/event-stream", stream)

    def answer(self, status, kind, text):
        self.send_response_only(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())


def main(script, log, *command):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    with ThreadingHTTPServer(("127.0.0.1", PORT), Model) as server:
        server.script, server.log = json.loads(Path(script).read_text()), Path(log)
        server.certificate, server.unused_refresh = Path(script).with_name("vendor.pem"), threading.Lock()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return subprocess.run(command).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
