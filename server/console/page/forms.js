// Search, delegate, post, and the demo's remote user.

import { call, explain, Refusal } from "./api.js";
import { element, fill, find, show } from "./dom.js";

/** @typedef {[text: string, tone: string]} Result */

const maxSkills = 12;
/** Refusals after which the request may still take effect. */
const inDoubt = ["OUTCOME_UNKNOWN", "POST_PENDING", "TIMEOUT", "SHUTTING_DOWN"];

/** @type {(form: string, name: string) => HTMLInputElement} */
const field = (form, name) => find(`#${form} [name=${name}]`);

/**
 * Sends a form, one request at a time, and shows what came of it. While the outcome
 * is in doubt, the same fields get the same request id, so a retry costs nothing.
 * @param {string} id
 * @param {string} waiting
 * @param {(fields: Record<string, string>, requestID: string, button: string) => Promise<Result>} send
 */
function onSubmit(id, waiting, send) {
  const form = /** @type {HTMLFormElement} */ (find(`#${id}`));
  const output = find("output", form);
  let unsettled = { fields: "", requestID: "" };
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if ("busy" in form.dataset) return; // a disabled button would lose the focus
    form.dataset.busy = "";
    const fields = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));
    if (unsettled.fields !== JSON.stringify(fields)) {
      unsettled = { fields: JSON.stringify(fields), requestID: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    }
    show(output, waiting, "");
    try {
      show(output, ...(await send(fields, unsettled.requestID, event.submitter?.getAttribute("value") ?? "")));
      unsettled.fields = "";
    } catch (error) {
      if (error instanceof Refusal && !inDoubt.includes(error.reason)) unsettled.fields = "";
      show(output, explain(error), "bad");
    }
    delete form.dataset.busy;
  });
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target instanceof HTMLTextAreaElement) form.requestSubmit();
  });
}

/**
 * Empties a field that was sent, unless more has been typed since.
 * @param {HTMLInputElement} input
 * @param {string} sent
 */
function clearSent(input, sent) {
  if (input.value === sent) input.value = "";
}

const tabs = [...find("[role=tablist]").querySelectorAll("button")];

/** @param {HTMLElement} chosen */
function selectTab(chosen) {
  for (const tab of tabs) {
    tab.ariaSelected = String(tab === chosen);
    tab.tabIndex = tab === chosen ? 0 : -1;
    find(`#${tab.getAttribute("aria-controls")}`).hidden = tab !== chosen;
  }
}

tabs.forEach((tab, i) => {
  tab.addEventListener("click", () => selectTab(tab));
  tab.addEventListener("focus", () => selectTab(tab));
  tab.addEventListener("keydown", ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step) tabs.at((i + step) % tabs.length)?.focus();
  });
});

onSubmit("search", "Searching…", async ({ query }) => {
  fill(find("#agents"), [], agentItem);
  /** @type {{agents: import("./api.js").Agent[]}} */
  const { agents } = await call("/api/search", { body: { query } });
  fill(find("#agents"), agents, agentItem);
  return [agents.length ? "Choose a skill to delegate to it." : "No agent matches.", ""];
});

/** @param {import("./api.js").Agent} agent */
function agentItem({ name, description, score, skills }) {
  const buttons = skills.slice(0, maxSkills).map((skill) => {
    const button = Object.assign(element("button", "small remote", skill.id), { type: "button", title: skill.description });
    button.addEventListener("click", () => {
      field("delegate", "agent_id").value = name;
      field("delegate", "skill_id").value = skill.id;
      offerFollowUp("", false);
      selectTab(find("#tab-delegate"));
      field("delegate", "message").focus();
    });
    return button;
  });
  return element("li", "",
    element("strong", "remote", name), element("span", "muted", `${Math.round(score * 100)}% match`),
    element("p", "muted remote", description.slice(0, 400)), element("div", "buttons", ...buttons));
}

/**
 * @param {string} taskID the hub's id for the conversation, or "" for none
 * @param {boolean} checked
 */
function offerFollowUp(taskID, checked) {
  Object.assign(field("delegate", "task_id"), { value: taskID, checked });
  find("#delegate .check").hidden = !taskID;
}

field("delegate", "agent_id").addEventListener("input", () => offerFollowUp("", false));

onSubmit("delegate", "Waiting for the answer, for up to 190 s…", async ({ agent_id, skill_id, message, task_id }, request_id) => {
  const body = { agent_id: agent_id.trim(), skill_id: skill_id.trim(), message, task_id, request_id };
  /** @type {import("./api.js").Delegation} */
  const result = await call("/api/delegate", { body });
  if (!result.success) return [result.error || result.response || "The agent failed.", "bad"];
  clearSent(field("delegate", "message"), message);
  if (field("delegate", "agent_id").value === agent_id) offerFollowUp(result.task_id, Boolean(task_id) || result.status === "input-required");
  return result.response ? [result.response, "answer"] : ["The agent finished without a word.", ""];
});

onSubmit("post", "Posting…", async ({ channel_id, account, content }, request_id) => {
  await call("/api/relay/post", { body: { channel_id: channel_id.trim(), account, content, request_id } });
  clearSent(field("post", "content"), content);
  return ["Posted.", "good"];
});

onSubmit("demo", "", async ({ text, owner }, _, act) => {
  await call(`/demo/${act}`, { body: { text, owner: Boolean(owner) } });
  return ["", ""];
});

/** Shows the demo's panel if this is the demo. */
export async function findDemo() {
  /** @type {{channel_id: string} | null} */
  const demo = await call("/demo/").catch(() => null);
  find("#demo").hidden = !demo;
  field("post", "channel_id").defaultValue = demo?.channel_id ?? "";
}
