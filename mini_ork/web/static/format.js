// Numbers, times and names as people read them.

export function money(usd) {
  if (usd === null || usd === undefined) return "unknown";
  const digits = usd === 0 || usd >= 0.1 ? 2 : 4;
  return usd.toLocaleString("en-US", { style: "currency", currency: "USD", maximumFractionDigits: digits });
}

export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(Math.max(seconds, 0) * 1000)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];
const relative = new Intl.RelativeTimeFormat("en");

export function ago(at) {
  const ahead = at - Date.now() / 1000;
  const [unit, size] = UNITS.find(([, each]) => Math.abs(ahead) >= each) ?? [];
  if (unit) return relative.format(Math.trunc(ahead / size), unit);
  return ahead > 1 ? "within a minute" : "just now";
}

export const moment = (at) => new Date(at * 1000).toLocaleString();
export const number = (value) => value.toLocaleString("en-US");
export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
export const words = (name) => name.replaceAll("_", " ");
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** In the middle, since names often differ only at their ends. */
export const clip = (text, length) => (text.length > length ? `${text.slice(0, length - 7)}…${text.slice(-6)}` : text);
