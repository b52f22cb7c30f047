// Requests to the miner. Each one throws if no answer comes in time.

const TIMEOUT_MS = 4000;

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export async function get(path) {
  const answer = await fetch(`api/${path}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!answer.ok) throw new Error(`${path} answers ${answer.status}`);
  return answer.json();
}

/** Returns the HTTP status, and the miner's reason if it refuses. */
export async function post(path, token) {
  // A header holds bytes, one to a character, and the miner reads them as UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token));
  const headers = { Authorization: `Bearer ${bytes}` };
  const answer = await fetch(`api/${path}`, { method: "POST", headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
  const { error } = await answer.json();
  return { status: answer.status, error };
}
