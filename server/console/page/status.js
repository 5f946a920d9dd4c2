// The links, the problems and the counts.

import { duration, element, fill, find, show } from "./dom.js";

/** @param {import("./api.js").Status} status */
export function showStatus({ agent, version, api, hub, gateway, relays, problems, work }) {
  document.title = `${problems.length ? "(!) " : ""}${agent} · sideclaw`;
  show(find("#agent"), agent);
  show(find("#about"), `${version} · up ${duration(api.uptime * 1000)}`);

  const unset = "Add it with sideclaw init";
  showLink("#hub", hub.configured ? [hub] : [], hub.configured ? `Agent ${agent}` : unset);
  showLink("#gateway", [gateway], gateway.version ? `Gateway ${gateway.version}` : "Gateway not seen yet");
  const accounts = relays.map((r) => `Agent ${r.agent} on ${r.account}${relays.length > 1 ? `: ${r.status}` : ""}`);
  showLink("#relays", relays, accounts.join("\n") || unset);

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
  for (const card of ["#hub", "#relays", "#gateway"]) show(find(`${card} .chip`), "Unknown", "");
}

/**
 * @param {string} card
 * @param {{status: string}[]} links
 * @param {string} detail
 */
function showLink(card, links, detail) {
  const up = links.filter((link) => link.status === "connected").length;
  const chip = find(`${card} .chip`);
  if (links.length === 0) show(chip, "Not set up", "");
  else if (up === links.length) show(chip, "Connected", "good");
  else if (up === 0) show(chip, "Disconnected", "bad");
  else show(chip, `${up} of ${links.length} up`, "warn");
  show(find(`${card} p`), detail);
}

/** @param {string} text with commands in backticks */
const withCode = (text) => text.split("`").map((part, i) => (i % 2 ? element("code", "", part) : part));
