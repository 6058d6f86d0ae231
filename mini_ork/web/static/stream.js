// The server's events, resumed after a drop. EventSource cannot send the token, so this reads the stream itself.

import { request } from "./api.js";

const FIRST_PAUSE = 250;
const LONGEST_PAUSE = 4000;
const LONGEST_SILENCE = 40_000; // The server says something every 15 seconds.
let lastId = null;

/** Until `signal` aborts, tells `onChange` of each change, and `onState` of "live", "lost" or "refused". */
export async function follow(signal, onChange, onState) {
  for (let pause = FIRST_PAUSE; !signal.aborted; pause = Math.min(pause * 2, LONGEST_PAUSE)) {
    try {
      const response = await request("events", { signal, headers: lastId ? { "Last-Event-ID": lastId } : {} });
      pause = FIRST_PAUSE;
      onState("live");
      await read(response.body, onChange);
    } catch (problem) {
      if (problem.status === 401) return onState("refused");
    }
    if (signal.aborted) return;
    onState("lost");
    await new Promise((wake) => setTimeout(wake, pause));
  }
}

async function read(body, onChange) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await next(reader)).done;) {
    const events = (rest + chunk.value).split(/\r?\n\r?\n/);
    rest = events.pop();
    for (const { id, event, data } of events.map(fields)) {
      lastId = id ?? lastId;
      if (event === "change") onChange(JSON.parse(data));
    }
  }
}

function next(reader) {
  const timer = setTimeout(() => reader.cancel(), LONGEST_SILENCE);
  return reader.read().finally(() => clearTimeout(timer));
}

const fields = (text) => Object.fromEntries([...text.matchAll(/^(\w+): ?([^\r\n]*)/gm)].map((found) => found.slice(1)));
