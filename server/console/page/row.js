// One task in the list. Its elements last as long as it does, so focus stays where it is.

import { call, explain } from "./api.js";
import { duration, element, fill, find, maxText, show } from "./dom.js";

/** @typedef {import("./api.js").Task} Task */

const previewLength = 400;
/** The hub names people by id. The start is enough until the task is opened. */
const uuid = /^([0-9a-f]{8})-[0-9a-f-]{27}$/;

/** @type {Record<string, string>} */
const kinds = { hub_task: "Hub task", mention: "Mention", talk: "Channel talk", flow_turn: "Flow turn", synthesis: "Synthesis", delegation: "Delegation", post: "Post" };
/** @type {Record<string, string>} */
const remoteLabels = { hub: "Hub task", relay: "Channel" };
/** @type {Record<string, string>} */
const trustTones = { owner: "violet", trusted: "busy" };
/** @type {Record<string, [label: string, tone: string]>} */
const states = {
  queued: ["Queued", ""], working: ["Working", "busy"], completed: ["Completed", "good"], "input-required": ["Needs input", "warn"],
  failed: ["Failed", "bad"], canceled: ["Canceled", ""], unknown: ["Outcome unknown", "warn"],
};
/** What a completed task shows if its answer has not arrived. @type {typeof states} */
const deliveries = { pending: ["Delivering", "busy"], unconfirmed: ["Unconfirmed", "warn"], dropped: ["Not delivered", "bad"] };

export class Row {
  /** Whether the whole texts have been asked for since the task last changed. */
  #asked = false;

  /** @param {Task} task */
  constructor(task) {
    this.task = task;
    const template = /** @type {HTMLTemplateElement} */ (find("#task"));
    this.element = find("li", document.importNode(template.content, true));
    this.element.dataset.id = task.id;
    this.details = /** @type {HTMLDetailsElement} */ (this.#part("details"));
    this.details.addEventListener("toggle", () => this.draw());
    this.#part(".cancel").ariaLabel = `Cancel task ${task.id}`;
    this.#part(".cancel").addEventListener("click", () => this.#cancel());
  }

  get isUnderWay() { return this.task.state === "queued" || this.task.state === "working"; }
  get isActive() { return this.isUnderWay || this.task.delivery === "pending"; }
  get hasFailed() { return ["failed", "unknown"].includes(this.task.state) || ["dropped", "unconfirmed"].includes(this.task.delivery); }
  get hasFocus() { return this.element.contains(document.activeElement); }

  /** @param {Task} task */
  replace(task) {
    this.task = task;
    this.#asked = false;
  }

  /** @param {string} delta */
  append(delta) {
    if (this.task.answer.length <= maxText) this.task.answer += delta;
  }

  draw() {
    const { task } = this;
    show(this.#part(".peer"), task.peer.replace(uuid, "user $1") || task.network.replace(":", " "));
    show(this.#part(".trust"), task.trust, trustTones[task.trust] ?? "");
    show(this.#part(".kind"), `${kinds[task.kind] ?? task.kind} #${task.id}`);
    show(this.#part(".state"), ...((task.state === "completed" && deliveries[task.delivery]) || states[task.state]));
    show(this.#part(".text"), task.text.slice(0, previewLength));
    show(this.#part(".answer"), (task.error || task.answer).slice(0, previewLength), this.hasFailed && task.error ? "bad" : "");
    this.drawTiming();

    const cancel = this.#part(".cancel");
    const cancelable = this.isActive && task.state !== "canceled";
    if (!cancelable && document.activeElement === cancel) this.#part("summary").focus();
    cancel.hidden = !cancelable;

    for (const name of /** @type {const} */ (["text", "answer", "error"])) {
      show(this.#part(`[data-part=${name}]`), this.details.open ? task[name] : "");
    }
    fill(this.#part(".facts"), this.details.open ? this.#facts() : [], ([name, value]) =>
      element("div", "", element("dt", "", name), element("dd", "remote", value)));
    if (this.details.open && task.truncated && !this.#asked) this.#fetchWhole();
  }

  drawTiming() {
    const { create_time, start_time, end_time } = this.task;
    const since = (time = create_time) => duration(Date.now() - Date.parse(time));
    const took = start_time && end_time ? `took ${span(start_time, end_time)} · ` : "";
    const age = Date.now() - Date.parse(create_time) < 60_000 ? "just now" : `${since()} ago`;
    show(this.#part(".timing"), this.isUnderWay ? `for ${since(start_time)}` : took + age);
  }

  #facts() {
    const { task } = this;
    return [
      ["Accepted", new Date(task.create_time).toLocaleString()],
      ["Waited", task.start_time ? span(task.create_time, task.start_time) : ""],
      ["Network", task.network],
      ["Delivery", task.delivery],
      ["Reason", task.reason],
      [task.trust ? "Sender" : "Sent to", task.peer],
      [remoteLabels[task.network.split(":")[0]] ?? "Remote id", task.remote_id],
    ].filter(([, value]) => value);
  }

  async #fetchWhole() {
    this.#asked = true;
    const { task } = this;
    /** @type {{task: Task} | undefined} */
    const whole = await this.#call("");
    if (!whole || task !== this.task) return;
    task.text = whole.task.text.slice(0, maxText + 1);
    // An unfinished answer is whole already, and only the stream may add to it.
    if (!this.isUnderWay) task.answer = whole.task.answer.slice(0, maxText + 1);
    this.draw();
  }

  #cancel() {
    // The stream brings the new state.
    return this.#call("/cancel", {});
  }

  /**
   * @param {string} action
   * @param {object} [body]
   */
  async #call(action, body) {
    show(this.#part("output"), "");
    try {
      return await call(`/api/tasks/${encodeURIComponent(this.task.id)}${action}`, { body });
    } catch (error) {
      show(this.#part("output"), explain(error));
    }
  }

  /** @param {string} selector */
  #part(selector) { return find(selector, this.element); }
}

/**
 * @param {string} from
 * @param {string} to
 */
function span(from, to) {
  const ms = Date.parse(to) - Date.parse(from);
  return ms < 1000 ? `${ms} ms` : ms < 10_000 ? `${(ms / 1000).toFixed(1)} s` : duration(ms);
}
