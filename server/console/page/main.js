// Keeps the page connected, and asks for a token when sideclaw does.

import { call, Refusal, token } from "./api.js";
import { followTasks, replaceAll } from "./board.js";
import { find, show } from "./dom.js";
import { findDemo } from "./forms.js";
import { showLinksUnknown, showStatus } from "./status.js";

const statusInterval = 1000;
const statusTimeout = 10_000;
const retryDelay = 1000;

/** @param {number} ms */
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @type {(target: EventTarget, type: string) => Promise<Event>} */
const next = (target, type) => new Promise((resolve) => target.addEventListener(type, resolve, { once: true }));

/** @param {AbortSignal} signal */
async function refreshStatus(signal) {
  showStatus(await call("/api/status", { signal: AbortSignal.any([signal, AbortSignal.timeout(statusTimeout)]) }));
}

/**
 * The stream is silent when idle, so this is also what notices a dead connection.
 * @param {AbortSignal} signal
 */
async function pollStatus(signal) {
  for (;;) {
    await pause(statusInterval);
    await refreshStatus(signal);
  }
}

function goLive() {
  show(find("#live"), "Live", "good");
  find("#offline").hidden = true;
  find("#forget").hidden = !token.get();
  find("main").hidden = false;
}

/** Follows sideclaw until the connection ends or the tab is hidden. */
async function follow() {
  const session = new AbortController();
  const { signal } = session;
  // Browsers allow six connections to a host, so hidden tabs must not hold one each.
  const hidden = new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { signal }));
  try {
    await Promise.all([refreshStatus(signal), findDemo()]);
    await Promise.race([followTasks(signal, goLive), pollStatus(signal), hidden]);
  } finally {
    session.abort();
  }
}

/** @param {Refusal} refusal */
async function askForToken(refusal) {
  const form = find("#sign-in");
  const input = /** @type {HTMLInputElement} */ (find("input", form));
  show(find("output", form), token.get() ? refusal.message : "");
  show(find("#live"), "Locked", "");
  token.forget();
  replaceAll([]);
  find("main").hidden = find("#forget").hidden = true;
  form.hidden = false;
  input.focus();
  await next(form, "submit");
  token.set(input.value.trim());
  input.value = "";
  form.hidden = true;
}

find("#sign-in").addEventListener("submit", (event) => event.preventDefault());
find("#forget").addEventListener("click", () => {
  token.forget();
  location.reload();
});

for (;;) {
  while (document.hidden) await next(document, "visibilitychange");
  try {
    await follow();
  } catch (error) {
    if (error instanceof Refusal && ["UNAUTHENTICATED", "FORBIDDEN"].includes(error.reason)) {
      await askForToken(error);
      continue;
    }
    show(find("#live"), "Reconnecting", "bad");
    showLinksUnknown();
    find("main").hidden = find("#offline").hidden = false;
  }
  await pause(retryDelay);
}
