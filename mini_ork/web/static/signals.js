// How a view asks for the screen to be drawn again, with the data that it has or with new data.

export const signals = new EventTarget();
export const redraw = () => signals.dispatchEvent(new Event("redraw"));
export const reload = () => signals.dispatchEvent(new Event("reload"));
export const announce = (text) => signals.dispatchEvent(new CustomEvent("announce", { detail: text }));
