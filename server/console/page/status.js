// The links, the problems and the counts.

import { duration, element, fill, find, show } from "./dom.js";

/** @param {import("./api.js").Status} status */
export function showStatus({ agent, version, api, links, gateway, relays, problems, work }) {
  document.title = `${problems.length ? "(!) " : ""}${agent} · sideclaw`;
  show(find("#agent"), agent);
  show(find("#about"), `${version} · up ${duration(api.uptime * 1000)}`);

  showNetworks(links);
  showLink(find("#gateway"), [gateway], gateway.version ? `Gateway ${gateway.version}` : "Gateway not seen yet");

  for (const count of find("#work").querySelectorAll("dd")) show(count, work[count.dataset.count ?? ""].toLocaleString());
  fill(find("#problems"), problems, ({ code, message, remedy }) => {
    const notice = element("div", "notice remote", element("strong", "", ...withCode(message)), element("p", "", ...withCode(remedy)));
    notice.append(element("code", "code", code));
    notice.dataset.tone = "warn";
    return notice;
  });

  const account = find("#post select");
  fill(account, ["", ...relays.map((r) => r.account)], (name) => new Option(name || "Whichever has the channel", name));
  find("#post label:has(select)").hidden = relays.length < 2;
}

/** Takes back what the page last said of the links. */
export function showLinksUnknown() {
  for (const chip of find("#links").querySelectorAll("span")) show(chip, "Unknown", "");
}

/**
 * Shows one card for each kind of network, with a line for each of its accounts.
 * @param {import("./api.js").Link[]} links
 */
function showNetworks(links) {
  const kinds = [...new Map(links.map((link) => [link.kind, link.kind_title]))];
  fill(find("#networks"), kinds, ([kind, title]) => {
    const template = /** @type {HTMLTemplateElement} */ (find("#network"));
    const card = find(".link", document.importNode(template.content, true));
    card.id = `link-${kind}`;
    show(find("h2", card), title);
    return card;
  });
  for (const [kind] of kinds) {
    const accounts = links.filter((link) => link.kind === kind && link.status !== "not configured");
    const lines = accounts.map(({ agent, account, status }) =>
      `Agent ${agent}${account ? ` on ${account}` : ""}${accounts.length > 1 ? `: ${status}` : ""}`);
    showLink(find(`#link-${kind}`), accounts, lines.join("\n") || "Add it with sideclaw init");
  }
}

/**
 * @param {HTMLElement} card
 * @param {{status: string}[]} links
 * @param {string} detail
 */
function showLink(card, links, detail) {
  const up = links.filter((link) => link.status === "connected").length;
  const chip = find(".chip", card);
  if (links.length === 0) show(chip, "Not set up", "");
  else if (up === links.length) show(chip, "Connected", "good");
  else if (up === 0) show(chip, "Disconnected", "bad");
  else show(chip, `${up} of ${links.length} up`, "warn");
  show(find("p", card), detail);
}

/** @param {string} text with commands in backticks */
const withCode = (text) => text.split("`").map((part, i) => (i % 2 ? element("code", "", part) : part));
