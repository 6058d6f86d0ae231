// The token lives in this origin's storage: never in history, and never in a cookie, which other ports would be sent.

const KEY = "mini-ork.token";

export const token = () => localStorage.getItem(KEY);

/** Keeps a token, given alone or within the address that `mini-ork serve` printed. */
export function keepToken(text) {
  localStorage.setItem(KEY, encodeURIComponent(tokenIn(text) ?? text.trim()));
}

export function takeTokenFromAddress() {
  if (!tokenIn(location.href)) return false;
  keepToken(location.href);
  history.replaceState(null, "", location.pathname + (location.hash.startsWith("#/") ? location.hash : ""));
  return true;
}

const tokenIn = (text) => text.match(/[?#&]token=([\w-]+)/)?.[1];
