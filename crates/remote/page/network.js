// Reading streamed responses, and the delay between retries.

const INITIAL_BACKOFF_MS = 250;
const MAX_BACKOFF_MS = 5000;

/**
 * Parses a response as newline-delimited JSON. An incomplete last line is discarded.
 * @template Message
 * @param {Response} response
 * @param {() => void} onChunk Called whenever data arrives.
 * @returns {AsyncGenerator<Message>}
 */
export async function* readMessages(response, onChunk = () => {}) {
  if (!response.ok || !response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let incompleteLine = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    onChunk();
    const lines = chunk.value.split("\n");
    lines[0] = incompleteLine + lines[0];
    incompleteLine = lines.pop() ?? "";
    for (const line of lines) yield JSON.parse(line);
  }
}

/**
 * Waits with exponential backoff. Returns early when the device comes online or the page's visibility changes.
 * @param {number} failureCount The number of consecutive failures before the last one.
 */
export async function waitBeforeRetry(failureCount) {
  const listeners = new AbortController();
  await new Promise((resolve) => {
    setTimeout(resolve, Math.min(INITIAL_BACKOFF_MS * 2 ** failureCount, MAX_BACKOFF_MS));
    for (const name of ["online", "visibilitychange"]) addEventListener(name, resolve, { signal: listeners.signal });
  });
  listeners.abort();
}
