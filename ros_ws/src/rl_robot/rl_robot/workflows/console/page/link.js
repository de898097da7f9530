// Requests to the server, and what every part of the page shares. Paths are relative to the token.

export const $ = (id) => document.getElementById(id);
export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

export async function get(name) {
  const response = await fetch(name, { signal: AbortSignal.timeout(2000) });
  if (!response.ok) throw new Error((await response.json()).message);
  return response;
}

// Resolves to {ok, message}, or to null if no answer came. It outlives the page.
export async function post(name, body, timeoutMs = 8000) {
  try {
    const signal = AbortSignal.timeout(timeoutMs);
    const request = { method: "POST", body: JSON.stringify(body), keepalive: true, signal };
    return await (await fetch(name, request)).json();
  } catch {
    return null;
  }
}

// The one way in which text reaches the page, so markup in it stays text.
export function say(id, text, tone) {
  const element = $(id);
  if (element.textContent !== text) element.textContent = text;
  if (tone !== undefined) element.className = tone;
}

export function button(label, key) {
  const element = document.createElement("button");
  element.textContent = label;
  if (key) element.appendChild(document.createElement("kbd")).textContent = key;
  return element;
}

export function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}
