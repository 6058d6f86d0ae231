// A run's change, a file at a time. Every file is listed, and the lines of a large one are fetched when it is opened.

import { page } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { redraw } from "../signals.js";
import { problemView, prose } from "./basics.js";
import { commentOn } from "./comment.js";

const SIGNS = { added: "+", removed: "-", same: " " };
const STEPS = { ArrowUp: -1, ArrowDown: 1 };
const drawn = new WeakMap();

/** What `diffView` draws. With an inbox item, the change as it was when asked. It grows as the reader asks for more files and lines. */
export async function loadDiff(run, item) {
  const diff = { ...(await page("changes", { run, item })), item };
  diff.files.forEach(noteIfOpen);
  return diff;
}

const noteIfOpen = (file) => (file.open = file.lines.length > 0);

export function diffView(diff) {
  const left = diff.file_count - diff.files.length;
  return [
    diff.follow_up && h("p.muted", "Choose a line's number to ask for a change there."),
    diff.files.map((file) => fileView(diff, file)),
    left > 0 && moreView(diff, count(left, "more file"), () => moreFiles(diff)),
  ];
}

const moreFiles = (diff) =>
  fetchInto(diff, async () => {
    const { files } = await page("changes", { run: diff.run_id, item: diff.item, first: diff.files.length + 1 });
    files.forEach(noteIfOpen);
    diff.files.push(...files);
  });

const moreLines = (diff, file) =>
  fetchInto(file, async () => {
    const place = { run: diff.run_id, item: diff.item, file: file.number, first: file.lines.length + 1 };
    const { path, lines } = await page("lines", place);
    if (path !== file.path) throw new Error("the change is no longer the one shown");
    file.lines.push(...lines);
  });

/** One request at a time for each list, so that a double click adds nothing twice. */
async function fetchInto(list, work) {
  if (list.loading) return;
  list.loading = true;
  redraw();
  list.problem = await work().catch((problem) => problem);
  list.loading = false;
  redraw();
}

const moreView = ({ loading, problem }, what, onclick) =>
  h(
    "div.note",
    problem && problemView(problem),
    h("button", { onclick, "aria-disabled": loading && "true" }, loading ? "Loading…" : `Show ${what}`),
  );

function fileView(diff, file) {
  const left = file.line_count - file.lines.length;
  const ontoggle = ({ target }) => target.open && !file.lines.length && file.line_count && moreLines(diff, file);
  return h(
    "details.fold.diff",
    { key: file.path, open: file.open, ontoggle },
    h(
      "summary",
      h("code.prose", file.path),
      h("span.muted.grow", file.notes.join(", ")),
      changeCount(file.added ?? 0, file.removed ?? 0),
    ),
    h(
      "div.lines",
      { onkeydown },
      file.lines.map((line, index) => {
        if (!drawn.has(line)) drawn.set(line, lineView(diff, file, line, index));
        return drawn.get(line);
      }),
    ),
    left > 0 && moreView(file, count(left, "more line"), () => moreLines(diff, file)),
  );
}

function lineView(diff, file, line, index) {
  const { kind, before, after, pieces, cut } = line;
  const numbers = [h("span.number", before), h("span.number", after)];
  const button = {
    "aria-label": `Comment on ${after ? `line ${after}` : `removed line ${before}`} of ${file.path}`,
    tabindex: index === 1 ? 0 : -1, // Tab stops once in a file, after its first header. The arrow keys go on.
    onclick: () => commentOn(diff, file.path, line),
  };
  return h(
    "div.line",
    { class: kind },
    diff.follow_up && kind !== "hunk" ? h("button.gutter", button, numbers) : numbers,
    h(
      "code",
      SIGNS[kind],
      pieces.map(([colour, text]) => (colour ? h("span", { class: `syntax-${colour}` }, text) : text)),
      cut && h("span.wait", prose(" … The line goes on. `mini-ork diff` prints it all.")),
    ),
  );
}

function onkeydown(event) {
  if (!STEPS[event.key]) return;
  event.preventDefault();
  const buttons = [...event.currentTarget.querySelectorAll(".gutter")];
  buttons[buttons.indexOf(event.target) + STEPS[event.key]]?.focus();
}

export const changeCount = (added, removed) =>
  h("span.change", h("span.good", `+${added}`), " ", h("span.bad", `−${removed}`));
