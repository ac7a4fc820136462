// What every screen uses: elements, requests, addresses and words.

export const $ = (selector) => document.querySelector(selector);

// Children become text nodes, so that a name from the data is never read as markup.
export function el(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = Object.assign(document.createElement(name), properties);
  element.classList.add(...classes);
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

export async function ask(path, body) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, post).catch(() => null);
  if (!response || response.status === 403) {
    throw new Error("The review has been stopped. Earlier verdicts are safe. Start it again and open its new link.");
  }
  const answer = await response.json().catch(() => ({ error: "Something went wrong; the terminal has the details." }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

export const about = await ask("about");

// Kept for each tab, so that two people can work side by side.
export const tab = {
  get reviewer() { return sessionStorage.getItem("reviewer") ?? ""; },
  set reviewer(name) { sessionStorage.setItem("reviewer", name); },
  get blind() { return sessionStorage.getItem("blind") === "true"; },
  set blind(hidden) { sessionStorage.setItem("blind", hidden); },
  get blindToLabel() { return sessionStorage.getItem("blindToLabel") === "true"; },
  set blindToLabel(hidden) { sessionStorage.setItem("blindToLabel", hidden); },
};

// Progress and one's own verdicts depend on who asks.
export const askAsReviewer = (path, choice = "") => ask(`${path}?${choice}&${new URLSearchParams({ reviewer: tab.reviewer })}`);

export function say(words, isError = false) {
  fill($("#status"), words);
  $("footer").classList.toggle("failed", isError);
}

export const query = (choice) => new URLSearchParams(Object.entries(choice).filter(([, value]) => value !== ""));
export const address = (screen, choice = {}) => `#${screen}?${query(choice)}`;
export const link = (screen, choice, ...children) => el("a", { href: address(screen, choice) }, ...children);

export const number = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => (share > 0 && share < 0.005 ? "under 1%" : share < 1 && share >= 0.995 ? "over 99%" : `${Math.round(100 * share)}%`);

const NAMES = new Map(about.classes);
export const nameOf = (code) => NAMES.get(code) ?? code;

export function labelWords(cell) {
  if (cell === null) return "Not labelled";
  if (about.exclusive) return nameOf(cell);
  const word = (part) => (NAMES.has(part) ? nameOf(part) : `${nameOf(part.slice(0, -1))} (unknown)`);
  return cell ? cell.split("|").map(word).join(", ") : "No finding";
}

export function verdictWords({ verdict, label }, item) {
  if (verdict === "note") return "Note";
  if (verdict === "unsure") return "Unsure";
  if (item.twin) return verdict === "confirm" ? `The same ${about.noun}` : `Different ${about.noun}s`;
  if (verdict === "exclude") return "Left out";
  if (verdict === "confirm") return `Confirmed as ${labelWords(label || item.label)}`;
  return `${item.label === null ? "Labelled" : "Changed to"} ${labelWords(label)}`;
}

export const ownVerdict = (item) => item.verdicts.findLast((row) => row.mine && row.verdict !== "note");
export const isHidden = (item) => tab.blind && !ownVerdict(item);
export const isLabelHidden = (item) => tab.blindToLabel && !ownVerdict(item);
export const isDisputed = (item) => item.verdicts.some((row) => row.disputed);

// Where a case stands, for its tile. Another reader's verdict carries their name.
export function verdictTag(item) {
  if (isHidden(item)) return false;
  if (isDisputed(item)) return el("span.tag.disputed", {}, "Reviewers disagree");
  const row = item.verdicts.findLast((one) => one.in_force) ?? item.verdicts.findLast((one) => one.verdict === "unsure");
  return row && el(`span.tag.${row.verdict}`, {}, verdictWords(row, item), !ownVerdict(item) && ` by ${nameOfReviewer(row)}`);
}

export const nameOfReviewer = (row) => (row.mine ? "you" : row.reviewer || "an unnamed reviewer");

export const KINDS = {
  test: "Test cases",
  val: "Validation cases",
  label: "Labels that may be wrong",
  twin: `Pairs that may show one ${about.noun}`,
  off_topic: "Pictures that may not belong",
  found: about.wanted ? `Images that may show ${nameOf(about.wanted)}` : "Images like your examples",
  A: "Set A",
  B: "Set B",
};

export function thumbnail({ number: own, image = 0, depth = 0.5 }) {
  const picture = el("img", { src: `api/images/${own}/thumbnail?image=${image}&depth=${depth}`, alt: "", loading: "lazy" });
  picture.onerror = () => picture.replaceWith(el("span.missing", {}, "Image missing or unreadable"));
  return picture;
}

export function filter(screen, choice, name, title, options) {
  const onchange = ({ target }) => { location.hash = address(screen, { ...choice, [name]: target.value }); };
  const option = ([value, text]) => el("option", { value, selected: value === (choice[name] ?? "") }, text);
  return el("label", {}, title, el("select", { onchange, ariaLabel: title }, options.map(option)));
}

export const subgroupFilters = (screen, choice) =>
  about.subgroups.map(([name, title, levels]) => filter(screen, choice, `by.${name}`, title, [["", "All"], ...levels]));
