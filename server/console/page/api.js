// Calls to sideclaw's REST API, and its shapes.

/**
 * @typedef {object} Task
 * @property {string} id
 * @property {string} kind
 * @property {string} state
 * @property {string} network
 * @property {string} peer
 * @property {string} trust
 * @property {string} remote_id
 * @property {string} text
 * @property {string} answer
 * @property {boolean} truncated
 * @property {string} reason
 * @property {string} error
 * @property {string} delivery
 * @property {string} create_time
 * @property {string} [start_time]
 * @property {string} [end_time]
 *
 * @typedef {{id: string, task?: Task, delta: string}} TaskEvent
 * @typedef {{code: string, message: string, remedy: string}} Problem
 * @typedef {{account: string, status: string, agent: string}} Relay
 * @typedef {{kind: string, kind_title: string, account: string, status: string, agent: string}} Link
 * @typedef {{id: string, description: string}} Skill
 * @typedef {{name: string, description: string, score: number, skills: Skill[]}} Agent
 * @typedef {{success: boolean, status: string, task_id: string, response: string, error: string}} Delegation
 *
 * @typedef {object} Status
 * @property {string} agent
 * @property {string} version
 * @property {Link[]} links
 * @property {{status: string, version: string}} gateway
 * @property {{uptime: number}} api
 * @property {Relay[]} relays
 * @property {Problem[]} problems
 * @property {Record<string, number>} work
 */

/** The token, kept for this tab alone. */
export const token = {
  get: () => sessionStorage.getItem("token"),
  /** @param {string} value */
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

/** An error that sideclaw answered with. Any other error leaves open whether the request arrived. */
export class Refusal extends Error {
  /** @param {{error: string, reason: string}} body */
  constructor(body) {
    super(body.error);
    this.reason = body.reason;
  }
}

/** @param {unknown} error */
export const explain = (error) => (error instanceof Refusal ? error.message : "sideclaw did not answer.");

/** @typedef {{body?: object, signal?: AbortSignal}} Options A body makes it a POST. */

/**
 * @param {string} path
 * @param {Options} options
 */
async function request(path, { body, signal }) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: token.get() ? { Authorization: `Bearer ${token.get()}` } : {},
    body: JSON.stringify(body),
    cache: "no-store",
    signal,
  });
  if (!response.ok) throw new Refusal(await response.json());
  return response;
}

/**
 * @template T
 * @param {string} path
 * @param {Options} [options]
 * @returns {Promise<T>}
 */
export const call = async (path, options = {}) => (await request(path, options)).json();

/**
 * Yields the events of all tasks until the stream ends, for whatever reason.
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<TaskEvent>}
 */
export async function* watch(signal) {
  const { body } = await request("/api/tasks/watch", { signal });
  const reader = /** @type {ReadableStream<BufferSource>} */ (body).pipeThrough(new TextDecoderStream()).getReader();
  for (let unfinished = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) return;
    const lines = value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      const { result } = JSON.parse(line);
      if (!result) return;
      yield result;
    }
  }
}
