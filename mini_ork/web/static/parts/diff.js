// A unified diff, a file at a time, with both line numbers.

import { h } from "../dom.js";
import { count } from "../format.js";

const MOST_LINES = 3000;
const KINDS = { "+": "added", "-": "removed", " ": "same" };

export function diffView(patch) {
  let room = MOST_LINES;
  return patch
    .split(/^(?=diff --git )/m)
    .map(parse)
    .map((file) => {
      const shown = file.lines.slice(0, room);
      room -= shown.length;
      return fileView(file, shown);
    });
}

function parse(text) {
  const [head, ...hunks] = text.split(/(?<=\n)(?=@@ -\d)/);
  const name = head.match(/^(?:rename to |\+\+\+ "?b\/)(.*?)"?\t?$/m) ?? head.match(/ "?b\/(.*?)"?$/m);
  const note = head.match(/^(new file|deleted file|rename from .*|new mode .*)/m)?.[1];
  const binary = /^(GIT binary patch|Binary files)/m.test(head);
  return {
    name: name?.[1] ?? "patch",
    notes: [note, binary && "binary"].filter(Boolean),
    lines: hunks.flatMap(hunkLines),
  };
}

function hunkLines(hunk) {
  const [header, ...lines] = hunk.replace(/\n$/, "").split("\n");
  let [before, after] = header
    .match(/-(\d+)\S* \+(\d+)/)
    .slice(1)
    .map(Number);
  const numbered = (line) => ({
    kind: KINDS[line[0]] ?? "hunk",
    before: "- ".includes(line[0]) && before++,
    after: "+ ".includes(line[0]) && after++,
    text: line,
  });
  return [{ kind: "hunk", text: header }, ...lines.map(numbered)];
}

function fileView({ name, notes, lines }, shown) {
  const total = (kind) => lines.filter((line) => line.kind === kind).length;
  const hidden = lines.length - shown.length;
  return h(
    "details.fold.diff",
    { key: name, open: shown.length > 0 },
    h(
      "summary",
      h("code", name),
      h("span.muted.grow", notes.join(", ")),
      changeCount(total("added"), total("removed")),
    ),
    h("div.lines", shown.map(lineView)),
    hidden > 0 && h("p.note", `${count(hidden, "more line")}: `, h("code", "mini-ork diff"), " prints them all."),
  );
}

const lineView = ({ kind, before, after, text }) =>
  h("div.line", { class: kind }, h("span.number", before), h("span.number", after), h("code", text));

export const changeCount = (added, removed) =>
  h("span.change", h("span.good", `+${added}`), " ", h("span.bad", `−${removed}`));
