"""Runs a command beside a scripted model that speaks the three agent CLIs' APIs. Start it under `unshare -n`.

    agent_server.py SCRIPT LOG COMMAND...

SCRIPT maps words of a prompt to its turns. A turn is a reply, an HTTP status, or a tool call as [name, arguments].
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8099
KEY = "dummy-key-for-tests"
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
    usage = {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 30}, "output_tokens": 10}
    yield {"type": "response.created", "response": {"id": id}}
    yield {"type": "response.output_item.done", "item": item}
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


APIS = {"/v1/messages": messages, "/v1/responses": responses, "/v1/chat/completions": completions}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        with self.server.log.open("a") as log:
            print(body, file=log)
        turns = next((turns for words, turns in self.server.script.items() if words in body), ["done"])
        number = sum(f"call_turn{each}" in body for each in range(len(turns)))
        api = APIS.get(self.path.partition("?")[0])
        turn = turns[number] if api else 404
        turn = turn if KEY in str(self.headers) else 401
        if isinstance(turn, int):
            return self.answer(turn, "application/json", json.dumps({"error": {"type": "error", "message": "no"}}))
        if not isinstance(turn, str):
            turn = json.loads(json.dumps(turn).replace("WORKSPACE", self.workspace()))
        events = api(turn, f"call_turn{number}")
        stream = "".join(f"event: {each.get('type', 'message')}\ndata: {json.dumps(each)}\n\n" for each in events)
        return self.answer(200, "text/event-stream", stream)

    def workspace(self):
        return str(next(Path.cwd().glob(".mini-ork/worktrees/*/main"), Path.cwd()))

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
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return subprocess.run(command).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
