// The list of tasks, kept in step with sideclaw.

import { call, watch } from "./api.js";
import { fill, find, show } from "./dom.js";
import { Row } from "./row.js";

/** @typedef {import("./api.js").Task} Task */

const maxRows = 200;
/** Events are drawn in batches, this many milliseconds apart. */
const drawDelay = 50;

/** @type {Record<string, {shows: (row: Row) => boolean, empty: string}>} */
const filters = {
  all: { shows: () => true, empty: "No tasks yet. Messages for the agent, delegations and posts appear here as they happen." },
  active: { shows: (row) => row.isActive, empty: "Nothing is under way." },
  failed: { shows: (row) => row.hasFailed, empty: "None of the recent tasks failed." },
};

/** @type {Map<string, Row>} */
const rows = new Map();
/** @type {Set<Row>} */
const changed = new Set();
let drawTimer = 0;

/**
 * Shows the present state and then every change, until the stream ends.
 * @param {AbortSignal} signal
 * @param {() => void} onLive is called once the list is up to date
 */
export async function followTasks(signal, onLive) {
  /** The tasks at work, whose answers so far no listing has. Null after the empty event. @type {Task[] | null} */
  let present = [];
  for await (const { id, task, delta } of watch(signal)) {
    if (present && task) {
      if (task.state === "working") present.push(task);
    } else if (present) {
      // Listing after the stream has begun leaves no gap. Its changes wait, and then apply on top.
      /** @type {{tasks: Task[]}} */
      const page = await call(`/api/tasks?page_size=${maxRows}`, { signal });
      replaceAll([...page.tasks, ...present]);
      present = null;
      onLive();
    } else if (task) {
      put(task);
    } else {
      rows.get(id)?.append(delta);
      touch(rows.get(id));
    }
  }
}

/** @param {Task[]} tasks */
export function replaceAll(tasks) {
  const latest = new Map(tasks.map((task) => [task.id, task]));
  for (const id of rows.keys()) if (!latest.has(id)) rows.delete(id);
  latest.forEach(put);
  draw();
}

/** @param {Task} task */
function put(task) {
  const row = rows.get(task.id) ?? new Row(task);
  row.replace(task);
  rows.set(task.id, row);
  touch(row);
}

/** @param {Row} [row] */
function touch(row) {
  if (row) changed.add(row);
  drawTimer ||= setTimeout(draw, drawDelay);
}

function draw() {
  clearTimeout(drawTimer);
  drawTimer = 0;
  /** @type {(a: Row, b: Row) => number} */
  const newestFirst = (a, b) => Number(b.task.id) - Number(a.task.id);
  /** What is being read or worked on is the last to go. @param {Row} row */
  const rank = (row) => (row.hasFocus ? 3 : row.details.open ? 2 : row.task.state === "working" ? 1 : 0);
  const kept = [...rows.values()].sort((a, b) => rank(b) - rank(a) || newestFirst(a, b));
  for (const row of kept.splice(maxRows)) rows.delete(row.task.id);
  kept.sort(newestFirst);

  // A row that is in place is never moved, since that would take its focus.
  const list = find("#tasks");
  const elements = new Set(kept.map((row) => row.element));
  for (const child of list.querySelectorAll("li")) if (!elements.has(child)) child.remove();
  const filter = filters[/** @type {HTMLInputElement} */ (find("#filter :checked")).value];
  let next = list.firstElementChild;
  for (const row of kept) {
    if (row.element === next) next = next.nextElementSibling;
    else list.insertBefore(row.element, next);
    if (changed.has(row)) row.draw();
    row.element.hidden = !filter.shows(row) && !row.hasFocus;
  }
  changed.clear();

  show(find("#empty"), filter.empty);
  find("#empty").hidden = kept.some((row) => !row.element.hidden);
  find("#older").hidden = kept.length < maxRows;
  const channels = new Set(kept.filter((row) => row.task.network.startsWith("relay:")).map((row) => row.task.remote_id));
  fill(find("#channels"), [...channels].sort(), (id) => new Option(id));
}

find("#filter").addEventListener("change", draw);
setInterval(() => rows.forEach((row) => row.drawTiming()), 1000);
