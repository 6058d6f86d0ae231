"""A scripted server on loopback that speaks Chat Completions and Messages, by the path that is asked for.

with ModelServer("first reply", Reply(status=429), "every later reply") as server:
    ...  # a lane's base_url is server.url
    assert "the task" in server.requests[0].prompt
"""

import json
import select
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Reply(NamedTuple):
    text: str = ""  # With an error status, the error's message.
    status: int = 200
    headers: tuple = ()
    finish: str = "stop"
    tokens: tuple | None = (100, 20, 0)  # Prompt, completion, and how many of the prompt's were cached.
    stop: str = ""  # "cut" drops the connection half-way, "hang" waits there, "mute" sends no headers.
    events: tuple | None = None  # The data of each event, in place of the usual ones.
    calls: tuple = ()  # Each a tool's name and its arguments, as data or as raw text.
    error: tuple | dict = ()  # More fields of the error, such as its code.


def call(tool, **arguments):
    return Reply(calls=((tool, arguments),))


class Request(NamedTuple):
    path: str
    headers: dict  # With lower-case names.
    body: dict
    port: int  # The client's, which tells connections apart.

    @property
    def prompt(self):
        content = self.body["messages"][-1]["content"]
        return content if isinstance(content, str) else content[-1].get("text") or content[-1]["content"]

    @property
    def tools(self):
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", ())]

    @property
    def results(self):
        """What each tool has said so far."""
        messages = self.body["messages"]
        blocks = [block for each in messages if isinstance(each["content"], list) for block in each["content"]]
        return [each["content"] for each in messages + blocks if each.keys() & {"tool_call_id", "tool_use_id"}]


class ModelServer(ThreadingHTTPServer):
    """Each reply is text, a Reply, or a function from the Request to either. The last one repeats."""

    request_queue_size = 64

    def __init__(self, *replies):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies = list(replies)
        self.requests = []
        self.hung_up = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, request):
        with self._lock:
            reply = self.replies[min(len(self.requests), len(self.replies) - 1)]
            self.requests.append(request)
        reply = reply(request) if callable(reply) else reply
        return Reply(reply) if isinstance(reply, str) else reply


def _halves(value):
    text = value if isinstance(value, str) else json.dumps(value)
    return text[: len(text) // 2], text[len(text) // 2 :]


def _message_events(reply, model):
    prompt, completion, cached = reply.tokens or (0, 0, 0)
    usage = {"input_tokens": prompt - cached, "cache_read_input_tokens": cached, "output_tokens": 1}
    events = [{"type": "message_start", "message": {"model": model, "usage": usage}}, {"type": "ping"}]
    blocks = [({"type": "text", "text": ""}, "text_delta", "text", reply.text)]
    for at, (name, arguments) in enumerate(reply.calls):
        block = {"type": "tool_use", "id": f"toolu_{at}", "name": name, "input": {}}
        blocks.append((block, "input_json_delta", "partial_json", arguments))
    for index, (block, kind, field, value) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        for half in _halves(value):
            events.append({"type": "content_block_delta", "index": index, "delta": {"type": kind, field: half}})
        events.append({"type": "content_block_stop", "index": index})
    endings = {"stop": "tool_use" if reply.calls else "end_turn", "length": "max_tokens", "content_filter": "refusal"}
    delta = {"stop_reason": endings[reply.finish]}
    events += [
        {"type": "message_delta", "delta": delta, "usage": {"output_tokens": completion}},
        {"type": "message_stop"},
    ]
    return [json.dumps(each) for each in (events[:4] if reply.stop else events)]


def _chat_events(reply, model):
    def chunk(delta, finish=None):
        return {"model": model, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    half = len(reply.text) // 2
    chunks = [chunk({"role": "assistant", "content": None}), chunk({"content": reply.text[:half]})]
    if not reply.stop:
        chunks.append(chunk({"content": reply.text[half:]}))
        for at, (name, arguments) in enumerate(reply.calls):
            first, rest = _halves(arguments)
            opening = {"id": f"call_{at}", "type": "function", "function": {"name": name, "arguments": first}}
            chunks += [
                chunk({"tool_calls": [{"index": at, **part}]}) for part in (opening, {"function": {"arguments": rest}})
            ]
        chunks.append(chunk({}, "tool_calls" if reply.calls else reply.finish))
    if reply.tokens and not reply.stop:
        prompt, completion, cached = reply.tokens
        details = {"prompt_tokens_details": {"cached_tokens": cached}}
        chunks.append({"choices": [], "usage": {"prompt_tokens": prompt, "completion_tokens": completion, **details}})
    return [json.dumps(each, ensure_ascii=False) for each in chunks] + ([] if reply.stop else ["[DONE]"])


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.answer(Request(self.path, headers, body, self.client_address[1]))
        self.close_connection = bool(reply.stop)
        if reply.status != 200:
            self._send(reply, "application/json", [json.dumps({"error": {"message": reply.text, **dict(reply.error)}})])
        elif reply.stop != "mute":
            usual = _message_events if self.path.endswith("/messages") else _chat_events
            events = usual(reply, body["model"]) if reply.events is None else reply.events
            self._send(reply, "text/event-stream", [f"data: {data}\n\n" for data in events])
        if reply.stop in ("hang", "mute") and select.select([self.connection], [], [], 60)[0]:
            self.server.hung_up.set()

    def _send(self, reply, content_type, parts):
        self.send_response(reply.status)
        for name, value in {
            "Content-Type": content_type,
            "Transfer-Encoding": "chunked",
            **dict(reply.headers),
        }.items():
            self.send_header(name, value)
        self.end_headers()
        for part in map(str.encode, parts if reply.stop else [*parts, ""]):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))

    def log_message(self, *_):
        pass
