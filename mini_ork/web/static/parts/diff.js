// A unified diff, a file at a time, with both line numbers.

import { h } from "../dom.js";
import { count } from "../format.js";

const MOST_LINES = 3000;
const MOST_FILES = 200;
const UNREAD = { notes: [], lines: [] };
const KINDS = { "+": "added", "-": "removed", " ": "same" };

/** The patch may be only its start. `files` counts the whole of each file, in the patch's order. */
export function diffView({ patch, files, file_count }) {
  const parts = (patch.text ?? "").split(/(?<=\n)(?=diff --git )/, MOST_FILES);
  let room = MOST_LINES;
  const views = files.slice(0, MOST_FILES).map((file, index) => {
    const { notes, lines } = parts[index] ? parse(parts[index]) : UNREAD;
    const shown = lines.slice(0, room);
    room -= shown.length;
    return fileView(file, notes, shown);
  });
  return [views, file_count > views.length && more(file_count - views.length, "more file")];
}

const more = (number, noun) =>
  h("p.note", `${count(number, noun)}: `, h("code", "mini-ork diff"), " prints them all.");

function parse(text) {
  const [head, ...hunks] = text.split(/(?<=\n)(?=@@ -\d)/);
  const note = head.match(/^(new file|deleted file|rename from .*|new mode .*)/m)?.[1];
  const binary = /^(GIT binary patch|Binary files)/m.test(head);
  return { notes: [note, binary && "binary"].filter(Boolean), lines: hunks.flatMap(hunkLines) };
}

function hunkLines(hunk) {
  const [header, ...lines] = hunk.replace(/\n$/, "").split("\n");
  let [before, after] = (header.match(/-(\d+)\S* \+(\d+)/) ?? []).slice(1).map(Number);
  const numbered = (line) => ({
    kind: KINDS[line[0]] ?? "hunk",
    before: "- ".includes(line[0]) && before++,
    after: "+ ".includes(line[0]) && after++,
    text: line,
  });
  return [{ kind: "hunk", text: header }, ...lines.map(numbered)];
}

function fileView({ path, added, removed }, notes, shown) {
  const hidden = added + removed - shown.filter((line) => line.kind === "added" || line.kind === "removed").length;
  return h(
    "details.fold.diff",
    { key: path, open: shown.length > 0 },
    h(
      "summary",
      h("code", path),
      h("span.muted.grow", notes.join(", ")),
      changeCount(added ?? 0, removed ?? 0),
    ),
    h("div.lines", shown.map(lineView)),
    hidden > 0 && more(hidden, "more changed line"),
  );
}

const lineView = ({ kind, before, after, text }) =>
  h("div.line", { class: kind }, h("span.number", before), h("span.number", after), h("code", text));

export const changeCount = (added, removed) =>
  h("span.change", h("span.good", `+${added}`), " ", h("span.bad", `−${removed}`));
