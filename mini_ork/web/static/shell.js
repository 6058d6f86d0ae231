// The frame around every page, and what stands in for a page without a token.

import { link } from "./address.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";
import { SECTIONS, showKeys } from "./keys.js";
import { prose } from "./parts/basics.js";
import { askToStart } from "./parts/starting.js";
import { nextTheme, theme } from "./theme.js";
import { keepToken, token } from "./token.js";

const CONNECTIONS = { connecting: ["idle", "Connecting"], live: ["good", "Live"], lost: ["wait", "Reconnecting"] };
const LOST =
  "The connection is lost, so this page may be out of date. Trying again; check that `mini-ork serve` is still running.";

export function shell({ section, connection, waiting, announcement }, content) {
  const [tone, label] = CONNECTIONS[connection];
  return [
    h(
      "header.top",
      h(
        "div.row",
        h("button.skip", { onclick: () => document.querySelector("main").focus() }, "Skip to the page"),
        h(
          "a.brand",
          { href: link("runs") },
          h("img", { src: "/static/icon.svg", alt: "", width: 22, height: 22 }),
          "mini-ork",
        ),
        h(
          "nav.pills",
          { "aria-label": "Sections" },
          SECTIONS.map((name) => sectionLink(name, section, waiting)),
        ),
        h("span.grow"),
        h("span.badge", { class: tone, id: "connection", role: "status" }, label),
        h("button.quiet", { onclick: nextTheme }, `Theme: ${theme()}`),
        h("button.quiet", { onclick: showKeys }, "Keys"),
        h("button", { onclick: () => askToStart() }, "New run"),
      ),
      connection === "lost" && h("p.offline", { role: "alert" }, prose(LOST)),
    ),
    h("main", { tabindex: -1 }, content),
    h("div.toast", { role: "status" }, announcement),
  ];
}

function sectionLink(name, section, waiting) {
  const tally = name === "inbox" && waiting > 0 && h("span.tally", waiting);
  return h("a", { href: link(name), "aria-current": name === section && "page" }, sentence(name), tally);
}

export function locked(connect) {
  const onsubmit = (event) => {
    event.preventDefault();
    keepToken(event.target.elements.address.value);
    event.target.reset();
    connect();
  };
  const advice =
    "Open the whole address that `mini-ork serve` printed, or paste it here. Each start of the server prints a new one.";
  return h(
    "main.narrow",
    h(
      "form.card",
      { onsubmit },
      h(
        "div.body.stack",
        h("h1", token() ? "This server does not know your token" : "This page needs its token"),
        h("p.muted", prose(advice)),
        h("label", "Address or token", h("input", { name: "address", required: true, autocomplete: "off" })),
        h("div.row", h("button.primary", "Open")),
      ),
    ),
  );
}
