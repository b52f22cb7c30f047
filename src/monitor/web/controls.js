// What the buttons do. The miner's answer to a request says only that it was queued, so a button
// reports success once the status shows the effect, and otherwise says what is so instead.

import { get, post, sleep } from "./api.js";
import { byId } from "./dom.js";
import { address } from "./format.js";

const UNAUTHORIZED = 401;
/** Longer than a connection may take by default. */
const PATIENCE_MS = 15000;
const CHECK_INTERVAL_MS = 300;
const SUCCESS_SHOWN_MS = 5000;
const FAILURE_SHOWN_MS = 20000;

/** Only the newest action may report. */
let newestAction = null;
let hideTimer = null;

/** `card` and `place` name one card. Without them it is every card. */
export function setPaused(isPaused, card, place) {
  const verb = isPaused ? "pause" : "resume";
  const subject = card?.label ?? "Every card";
  const chosen = (status) => status.devices.filter((each) => !card || each.label === card.label);
  const hasObeyed = (each) => {
    if (each.paused_by_user !== isPaused) return false;
    return isPaused ? each.state !== "mining" : each.reason !== "by request";
  };
  return act({
    path: card ? `devices/${place}/${verb}?expect=${encodeURIComponent(card.label)}` : verb,
    success(status) {
      const cards = chosen(status);
      if (cards.length === 0 || !cards.every(hasObeyed)) return null;
      const held = isPaused ? null : cards.find((each) => each.reason);
      if (held) return `${subject} is resumed, but ${held.label} cannot mine yet: ${held.reason}`;
      return `${subject} is ${verb}d.`;
    },
    failure: () => `The miner took the request to ${verb}, but has not carried it out.`,
  });
}

export function preferPool(pool, place) {
  const find = (status) => (status.pools[place]?.url === pool.url ? status.pools[place] : null);
  return act({
    path: `pools/${place}/prefer?expect=${encodeURIComponent(pool.url)}`,
    success(status) {
      const now = find(status);
      return now?.first_choice && now.state === "mining" ? `Now mining for ${address(pool)}.` : null;
    },
    failure(status) {
      const now = find(status);
      if (!now?.first_choice) return `The miner took the request, but has not chosen ${address(pool)}.`;
      return `${address(pool)} is now the first choice, but is not being mined: ${now.last_problem ?? "it is not ready"}`;
    },
  });
}

/** `success` gives its text once a status shows the effect, and `failure` if none does in time. */
async function act(action) {
  newestAction = action;
  const report = (level, text) => newestAction === action && showOutcome(level, text);
  report("ok", "");
  try {
    const answer = await postWithToken(action.path, () => report("starting", "Waiting for the miner…"));
    if (!answer) return report("ok", "");
    if (answer.error) return report("error", `Nothing was changed: ${answer.error}.`);

    const deadline = Date.now() + PATIENCE_MS;
    while (newestAction === action) {
      const status = await get("status");
      const success = action.success(status);
      if (success) return report("ok", success);
      if (Date.now() > deadline) return report("warning", action.failure(status));
      await sleep(CHECK_INTERVAL_MS);
    }
  } catch {
    report("error", "The miner does not answer, so nothing is known to have changed.");
  }
}

/** Asks for the token until the miner takes it. Returns null if the user gives up. */
async function postWithToken(path, onSend) {
  let question = "Enter the API token";
  for (;;) {
    const token = sessionStorage.getItem("token") ?? (await askForToken(question));
    if (token === null) return null;
    onSend();
    const answer = await post(path, token);
    if (answer.status !== UNAUTHORIZED) {
      sessionStorage.setItem("token", token);
      return answer;
    }
    sessionStorage.removeItem("token");
    question = "That token is wrong, and nothing was changed. Enter it again";
  }
}

function askForToken(question) {
  const dialog = byId("token-dialog");
  showOutcome("ok", "");
  byId("token-question").textContent = question;
  byId("token").value = "";
  dialog.returnValue = "cancel";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "send" ? byId("token").value : null);
  });
}

function showOutcome(level, text) {
  const outcome = byId("outcome");
  outcome.dataset.level = level;
  outcome.textContent = text;
  clearTimeout(hideTimer);
  if (level === "starting") return;
  hideTimer = setTimeout(() => outcome.replaceChildren(), level === "ok" ? SUCCESS_SHOWN_MS : FAILURE_SHOWN_MS);
}
