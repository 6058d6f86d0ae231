// A document, from the tree that ide_pages/markdown.py makes. Its text stays text.

import { h } from "../dom.js";

const TAGS = new Set("p a em strong s code pre blockquote ul ol li hr br table thead tbody tr th td".split(" "));
const HEADINGS = { h1: "h3", h2: "h4", h3: "h5", h4: "h6", h5: "h6", h6: "h6" }; // The page has its own h1 and h2.

export const markdownView = (tree) => h("div.markdown", tree.map(entryView));

function entryView(entry) {
  if (typeof entry === "string") return entry;
  const { tag, href, start, children } = entry;
  const props = href ? { href, title: href, target: "_blank", rel: "noopener noreferrer" } : { start };
  return h(HEADINGS[tag] ?? (TAGS.has(tag) ? tag : "span"), props, children.map(entryView));
}
