import { byId, write } from "./dom.js";

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// A Refusal is the server's answer, as opposed to its silence.
export class Refusal extends Error {}

// A header holds bytes, so a token that is not ASCII is sent as its UTF-8.
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

// get fetches a path, and brings up the prompt if the server asks for its token.
export async function get(path, signal = AbortSignal.timeout(10_000)) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, { signal, headers: token ? { Authorization: `Bearer ${asBytes(token)}` } : {} });
  if (response.status === 401) {
    if (token === sessionStorage.getItem("token")) askForToken(token);
    throw new Refusal("This needs the token.");
  }
  if (!response.ok) throw new Refusal((await response.text()).trim());
  return response;
}

export const isLocked = () => !byId("unlock").hidden;

function askForToken(refused) {
  sessionStorage.removeItem("token");
  if (isLocked() && !refused) return; // Another request has asked already.
  byId("unlock").hidden = false;
  write(byId("refusal"), refused ? "That is not the token." : "");
  if (refused) byId("token").focus();
}

// The token lasts as long as the tab, and travels only in a header.
byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  event.target.reset();
  event.target.hidden = true;
});
