// A comment on a line of a run's change, which asks for more work.

import { link } from "../address.js";
import { post } from "../api.js";
import { h } from "../dom.js";
import { announce } from "../signals.js";
import { ask } from "./dialog.js";
import { draftBox, dropDraft } from "./drafts.js";

const QUOTED_CHARACTERS = 500;
const WAYS = {
  revise: {
    verb: "Start a follow-up",
    before: "This change is delivered. A new run builds on it, and needs evidence of its own.",
    after: "The follow-up has started.",
  },
  send_back: {
    verb: "Send back",
    before: "This change is not delivered yet. The run gets one more round with your comment, and is judged again.",
    after: "The run has your comment, and goes on.",
  },
};

export function commentOn({ run_id, follow_up }, path, { before, after, pieces }) {
  const way = WAYS[follow_up];
  const place = after ? `${path}, line ${after}` : `${path}, removed line ${before}`;
  const code = pieces.map(([, text]) => text).join("").slice(0, QUOTED_CHARACTERS);
  const name = `comment.${run_id}.${place}`;
  const content = [
    h("pre.text", code || " "),
    h("label", "What should change?", draftBox(name, { name: "comment", rows: 4, required: true, autofocus: true })),
    follow_up === "revise" &&
      h("label.tick", h("input", { type: "checkbox", name: "same" }), h("span", "It changes no behaviour, as in a rename")),
    h("p.muted", way.before),
  ];
  const act = async ({ comment, same }) => {
    const body = { comment, place, code, follow_up, same_behaviour: Boolean(same) };
    const started = await post(`runs/${encodeURIComponent(run_id)}/comment`, body);
    dropDraft(name);
    location.assign(link("runs", started.run_id));
    announce(way.after);
  };
  ask({ title: `Comment on ${place}`, content, verb: way.verb, act });
}
