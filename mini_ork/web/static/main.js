// Keeps the page that the address names up to date.

import { here, historyEntry, link } from "./address.js";
import { page } from "./api.js";
import { h, render } from "./dom.js";
import { sentence } from "./format.js";
import { onKey } from "./keys.js";
import * as costs from "./pages/costs.js";
import * as inbox from "./pages/inbox.js";
import * as lessons from "./pages/lessons.js";
import * as queue from "./pages/queue.js";
import * as recipe from "./pages/recipe.js";
import * as recipes from "./pages/recipes.js";
import * as run from "./pages/run.js";
import * as runs from "./pages/runs.js";
import { empty, problemView } from "./parts/basics.js";
import { locked, shell } from "./shell.js";
import { signals } from "./signals.js";
import { guardClicks } from "./steady.js";
import { follow } from "./stream.js";
import { applyTheme } from "./theme.js";
import { takeTokenFromAddress } from "./token.js";

// A page has `load(address)` and `view(data, address)`, and may have `title(data)`, `ticks(data)` and `heeds(change)`.
const LISTS = new Map(Object.entries({ runs, inbox, recipes, costs, lessons, queue }));
const DETAILS = new Map(Object.entries({ runs: run, recipes: recipe }));
const REST_MS = 60;
const IDLE_MS = 30_000;

const state = { connection: "connecting", waiting: 0, announcement: "", shown: null, loadedAt: 0 };
const scrolled = new Map(); // How far down the reader was, by history entry.
let listening, loading, wanted, silence;

const pageAt = ({ section, id }) => (id && DETAILS.get(section)) || LISTS.get(section) || runs;
const placeOf = (address) => address && link(address.section, address.id);

function draw() {
  const app = document.getElementById("app");
  if (state.connection === "refused") return render(app, locked(connect));
  const { address = here(), data, problem } = state.shown ?? {};
  const shown = pageAt(address);
  const content = h(
    "div.stack",
    { key: placeOf(address) },
    problem && (problem.status === 404 && shown === run ? missingRun(address) : problemView(problem)),
    data && shown.view(data, address),
  );
  render(app, shell({ ...state, section: here().section }, content));
  const title = (data && shown.title?.(data)) || sentence(address.section);
  document.title = `${state.waiting ? `(${state.waiting}) ` : ""}${title} · mini-ork`;
}

function missingRun({ id }) {
  const advice = `This home has no run ${id}. It may have been discarded.`;
  return h("div.card", empty("This run is gone", advice, h("a.button", { href: link("runs") }, "All runs")));
}

/** One load at a time: however many changes arrive during it, one more load follows. */
async function refresh() {
  wanted = true;
  if (loading) return;
  loading = true;
  try {
    while (wanted && state.connection !== "refused") {
      wanted = false;
      await load();
      await new Promise((wake) => setTimeout(wake, REST_MS));
    }
  } finally {
    loading = false;
  }
}

async function load() {
  const [hash, address] = [location.hash, here()];
  try {
    const [data, open] = await Promise.all([pageAt(address).load(address), page("inbox", { limit: 1 })]);
    state.waiting = open.waiting;
    if (hash === location.hash) show({ address, data });
  } catch (problem) {
    const stayed = placeOf(state.shown?.address) === placeOf(address) && state.shown.data;
    if (problem.status === 401) onState("refused");
    else if (hash !== location.hash) return;
    else if (!stayed || problem.status === 404) show({ address, problem });
    else if (problem.status !== 0) show({ ...state.shown, problem });
  }
}

function show(shown) {
  const before = state.shown?.address ?? shown.address;
  const [left, entry] = [state.entry, historyEntry()];
  scrolled.set(left, scrollY);
  Object.assign(state, { shown, entry, loadedAt: Date.now() });
  draw();
  moveFocus(before, shown.address);
  if (entry !== left && scrolled.has(entry)) scrollTo(0, scrolled.get(entry));
}

/** Only the reader's own step moves the focus: to a new page, to a node's panel, or back to the node. */
function moveFocus(before, now) {
  const turned = ["before", "offset"].some((choice) => before.choices[choice] !== now.choices[choice]);
  if (placeOf(before) !== placeOf(now) || turned) {
    document.querySelector("main")?.focus({ preventScroll: true });
    scrollTo(0, 0);
  } else if (before.choices.node !== now.choices.node) {
    document.querySelector(now.choices.node ? "#panel" : `[data-node="${CSS.escape(before.choices.node)}"]`)?.focus();
  }
}

function onState(connection) {
  state.connection = connection;
  draw();
}

function onChange(change) {
  if (["sync", "inbox"].includes(change.kind) || (pageAt(here()).heeds?.(change) ?? true)) refresh();
}

/** A browser allows six connections to a server, so a hidden tab gives its stream up and only looks now and then. */
function connect() {
  listening?.abort();
  listening = new AbortController();
  if (state.connection === "refused") state.connection = "connecting";
  if (!document.hidden) follow(listening.signal, onChange, onState);
  refresh();
}

function tick() {
  const { address, data } = state.shown ?? {};
  const running = !document.hidden && data && pageAt(address).ticks?.(data);
  if (state.connection === "live" && (running || Date.now() - state.loadedAt > IDLE_MS)) refresh();
}

function announce(text) {
  state.announcement = text;
  clearTimeout(silence);
  if (text) silence = setTimeout(announce, 5000, "");
  draw();
}

signals.addEventListener("redraw", draw);
signals.addEventListener("reload", refresh);
signals.addEventListener("announce", (event) => announce(event.detail));
addEventListener("hashchange", () => (takeTokenFromAddress() ? connect() : refresh()));
addEventListener("storage", () => state.connection === "refused" && connect());
document.addEventListener("visibilitychange", connect);
document.addEventListener("keydown", onKey);
setInterval(tick, 1000);
history.scrollRestoration = "manual"; // The browser would restore it before the page has loaded.
guardClicks();
applyTheme();
takeTokenFromAddress();
draw();
connect();
