// Requests to the server. Whatever goes wrong is a `Problem`, with what to do about it.

import { token } from "./token.js";

export class Problem extends Error {
  constructor(message, fix, status = 0, details = {}) {
    super(message);
    Object.assign(this, { fix, status, losses: details.losses, inbox: details.inbox });
  }
}

export async function request(path, options = {}) {
  if (!token()) throw new Problem("There is no token", "", 401);
  const headers = { ...options.headers, Authorization: `Bearer ${token()}` };
  const response = await fetch(`/api/${path}`, { cache: "no-store", ...options, headers }).catch(() => {
    throw new Problem("The server does not answer", "check that `mini-ork serve` is still running");
  });
  if (response.ok) return response;
  const { error, fix, ...details } = await response.json().catch(() => ({}));
  throw new Problem(error ?? `The server answered ${response.status}`, fix, response.status, details);
}

export function query(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export async function page(name, parameters = {}) {
  return (await request(`pages/${name}${query(parameters)}`)).json();
}

export async function file(run, path) {
  return (await request(["runs", run, "files", ...path.split("/")].map(encodeURIComponent).join("/"))).text();
}

export async function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
}
