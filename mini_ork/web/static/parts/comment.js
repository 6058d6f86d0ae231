// A comment on a line of a run's change, which asks for more work.

import { link } from "../address.js";
import { post } from "../api.js";
import { h } from "../dom.js";
import { announce } from "../signals.js";
import { ask } from "./dialog.js";
import { draftBox, dropDraft } from "./drafts.js";

const QUOTED_CHARACTERS = 500;
const OUTLOOKS = {
  revise: "This change is delivered. A new run builds on it, and needs evidence of its own.",
  send_back: "This change is not delivered yet. The run gets one more round with your comment, and is judged again.",
};
const SAME = "It changes no behaviour, as in a rename. A new run then shows only that nothing broke.";

export function commentOn({ run_id, follow_up, verdict }, path, { before, after, pieces }) {
  const place = after ? `${path}, line ${after}` : `${path}, removed line ${before}`;
  const code = pieces.map(([, text]) => text).join("").slice(0, QUOTED_CHARACTERS);
  const name = `comment.${run_id}.${place}`;
  const content = [
    h("pre.text", code.trim() || " "),
    h("label", "What should change?", draftBox(name, { name: "comment", rows: 4, required: true, autofocus: true })),
    h("p.muted", OUTLOOKS[follow_up]),
    verdict === "PROVEN" && h("label.tick", h("input", { type: "checkbox", name: "same" }), h("span", SAME)),
  ];
  const act = async ({ comment, same }) => {
    const body = { comment, place, code, follow_up, same_behaviour: Boolean(same) };
    const started = await post(`runs/${encodeURIComponent(run_id)}/comment`, body);
    dropDraft(name);
    location.assign(link("runs", started.run_id));
    announce(started.run_id === run_id ? "The run has your comment, and goes on." : "The follow-up has started.");
  };
  ask({ title: `Comment on ${place}`, content, verb: follow_up === "revise" ? "Start a follow-up" : "Send", act });
}
