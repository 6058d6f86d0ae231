// A button that commits to something (`.primary` or `.danger`) takes a click only if the person can have meant it.
// This watches where the buttons are on the screen, so it holds for every view, whatever made them move.

import { announce } from "./signals.js";

const GUARDED = "button.primary, button.danger";
const REACTION_MS = 500; // A click this soon after a change was decided before it.
const TREMOR_PIXELS = 4;

const timers = new WeakMap();
let places = new Map();
let pointer = null;
let intruder = null; // The button that came under the pointer while the pointer rested.

export function guardClicks() {
  new MutationObserver(survey).observe(document.body, { subtree: true, childList: true, attributes: true });
  new ResizeObserver(survey).observe(document.body);
  addEventListener("scroll", survey, true);
  addEventListener("pointermove", onPointer, true);
  addEventListener("pointerdown", onPointer, true);
  addEventListener("click", onClick, true);
  addEventListener("keydown", onKeyDown, true);
}

/** A button behind the dialog has no place, so it counts as new when the dialog closes. */
function survey() {
  const before = places;
  const buttons = (document.querySelector("dialog[open]") ?? document).querySelectorAll(GUARDED);
  places = new Map([...buttons].map((button) => [button, placeOf(button)]));
  for (const [button, now] of places) {
    const was = before.get(button);
    if (was && !hasMoved(was, now)) continue;
    if (isUnderPointer(now) && !(was && isUnderPointer(was))) intruder = button;
    button.toggleAttribute("data-settling", true);
    clearTimeout(timers.get(button));
    timers.set(button, setTimeout(() => button.removeAttribute("data-settling"), REACTION_MS));
  }
}

function placeOf(button) {
  const { left, top, right, bottom } = button.getBoundingClientRect();
  return { left, top, right, bottom, scrolled: scrollY, pageHeight: document.documentElement.scrollHeight };
}

/** The person's own scrolling does not count. The scrolling that a page does when it shrinks does. */
function hasMoved(was, now) {
  const scrolled = was.pageHeight === now.pageHeight ? now.scrolled - was.scrolled : 0;
  const drop = now.top - was.top;
  return Math.abs(now.left - was.left) > 1 || (Math.abs(drop) > 1 && Math.abs(drop + scrolled) > 1);
}

const isUnderPointer = ({ left, top, right, bottom }) =>
  pointer && left <= pointer.x && pointer.x <= right && top <= pointer.y && pointer.y <= bottom;

function onPointer({ clientX: x, clientY: y }) {
  if (pointer && Math.hypot(x - pointer.x, y - pointer.y) <= TREMOR_PIXELS) return;
  pointer = { x, y };
  intruder = null;
}

/** `detail` is 0 for a key, which acts on the focus wherever that lies, and 2 for the rest of a double click. */
function onClick(event) {
  const button = event.target.closest("main button, dialog button");
  if (!button || !event.detail) return;
  survey();
  if (event.detail > 1 || button.hasAttribute("data-settling")) return refuse(event);
  if (button !== intruder) return;
  intruder = null;
  refuse(event);
  announce(`“${button.textContent}” moved under the pointer, so nothing was done. Click again if you mean it.`);
}

/** A held Enter would go on to press whatever gets the focus next. */
function onKeyDown(event) {
  const newLine = event.target.matches("textarea") && !event.ctrlKey && !event.metaKey;
  if (event.repeat && event.key === "Enter" && !newLine) refuse(event);
}

function refuse(event) {
  event.preventDefault();
  event.stopPropagation();
}
