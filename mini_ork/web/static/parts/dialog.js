// The one modal dialog. The browser keeps focus inside it, closes it on Escape, and gives focus back.

import { h, render } from "../dom.js";
import { reload } from "../signals.js";
import { problemView } from "./basics.js";

const dialog = document.getElementById("dialog");
const close = () => dialog.close();
let opened = 0;

function draw(title, content, buttons, onsubmit) {
  const form = h(
    "form.stack",
    { key: opened, onsubmit },
    h("h2", { id: "dialog-title" }, title),
    content,
    h("div.row", h("span.grow"), buttons),
  );
  render(dialog, form);
  if (!dialog.open) dialog.showModal();
}

export function inform(title, content) {
  opened++;
  draw(title, content, h("button", { type: "button", onclick: close }, "Close"));
}

/** `act` gets the form's fields. If it is refused, the dialog stays, with the reason and all that was typed. */
export function ask({ title, content, verb, danger, act }) {
  const mine = ++opened;
  const show = ({ busy, problem }) => {
    const cancel = h("button", { type: "button", onclick: close }, "Cancel");
    const submit = h("button.primary", { class: danger && "danger", "aria-disabled": busy && "true" }, verb);
    const onsubmit = (event) => {
      event.preventDefault();
      if (!busy) attempt(Object.fromEntries(new FormData(event.target)));
    };
    if (mine === opened) draw(title, [content, problem && problemView(problem)], [cancel, submit], onsubmit);
  };
  const attempt = (fields) => {
    show({ busy: true });
    act(fields)
      .then(
        () => mine === opened && close(),
        (problem) => show({ problem }),
      )
      .finally(reload);
  };
  show({});
}
