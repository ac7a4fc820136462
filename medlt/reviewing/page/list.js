// A list of cases as pages of small pictures.

import {
  KINDS, about, address, askAsReviewer, counted, el, filter, isHidden, isLabelHidden, labelWords, link, nameOf, number, query,
  subgroupFilters, tab, thumbnail, verdictTag,
} from "./shared.js";

export const PER_PAGE = 24;
const STATES = [["", "Any"], ["open", "None by you"], ["done", "Given by you"], ["unsure", "Unsure"], ["disputed", "Reviewers disagree"]];
let held = { key: null };

// A list stays as it was fetched while its cases are worked through, or each verdict would shift the rest.
export async function numbersOf(choice, afresh = false) {
  const asked = query({ ...choice, shuffled: tab.blindToLabel ? 1 : "" });
  const key = `${asked} ${tab.reviewer}`;
  if (afresh || held.key !== key) held = { key, numbers: await askAsReviewer("list", asked) };
  return held.numbers;
}

export function titleOf(choice) {
  const parts = [KINDS[choice.kind] ?? "Cases"];
  if (choice.is && !tab.blindToLabel) parts.push(`labelled ${nameOf(choice.is)}`);
  if (choice.not && !tab.blindToLabel) parts.push(`not labelled ${nameOf(choice.not)}`);
  if (choice.called && !tab.blind) parts.push(`that the model called ${nameOf(choice.called)}`);
  if (choice.uncalled && !tab.blind) parts.push("that the model missed");
  if (choice.worst && !tab.blind) parts.push("that the model got most wrong");
  return parts.join(" ");
}

export async function list({ page: asked, ...choice }) {
  const numbers = await numbersOf(choice, asked === undefined);
  const pages = Math.max(1, Math.ceil(numbers.length / PER_PAGE));
  const page = Math.min(Math.max(Math.floor(asked) || 1, 1), pages);
  const first = (page - 1) * PER_PAGE;
  const shown = numbers.slice(first, first + PER_PAGE);
  const items = shown.length ? await askAsReviewer("cards", shown.map((one) => `case=${one}`).join("&")) : [];
  const turn = (to) => { if (to >= 1 && to <= pages) location.hash = address("list", { ...choice, page: to }); };
  const pager = pages > 1 && el("nav.pager", {},
    el("button", { disabled: page === 1, onclick: () => turn(page - 1) }, "Previous"),
    el("label", {}, "Page ", el("input", { type: "number", min: 1, max: pages, value: page, onchange: ({ target }) => turn(+target.value) }), ` of ${number(pages)}`),
    el("button", { disabled: page === pages, onclick: () => turn(page + 1) }, "Next"));
  const byLabel = ["audit", "shortcuts"].includes(about.source) && !tab.blindToLabel && filter("list", choice, "is", "Label", [["", "All"], ...about.classes]);
  const kept = Object.entries(choice).filter(([name]) => name.startsWith("by.") || (name === "kind" && about.source === "run"));
  return {
    view: [
      el("nav.crumbs", {}, link("", Object.fromEntries(kept), "‹ Overview")),
      el("h1", {}, titleOf(choice), el("small", {}, counted(numbers.length, "case"))),
      el("div.filters", {}, filter("list", choice, "state", "Verdict", STATES), byLabel, subgroupFilters("list", choice), pager),
      items.length
        ? el("div.cards", {}, grouped(items, (item) => card(item, { ...choice, at: first + items.indexOf(item) })))
        : el("p.soft", {}, "No case matches."),
    ],
    keys: { ArrowLeft: () => turn(page - 1), ArrowRight: () => turn(page + 1) },
  };
}

// The images of one lesion or patient share a frame.
function grouped(items, tile) {
  const groups = new Map();
  for (const item of items) {
    const key = item.twin ? item : item.group;
    groups.set(key, [...(groups.get(key) ?? []), item]);
  }
  const framed = (own) => el("fieldset.group", {}, el("legend", {}, `One ${about.noun}`), own.map(tile));
  return [...groups.values()].map((own) => (own.length > 1 ? framed(own) : tile(own[0])));
}

function card(item, choice) {
  const images = item.twin ? [item, item.twin] : [item];
  const element = link("case", choice,
    el("div.pictures", {}, images.map(thumbnail)),
    isLabelHidden(item) ? el("b", {}, `Case ${number(choice.at + 1)}`) : [
      el("b", {}, [...new Set(images.map((one) => labelWords(one.label)))].join(" / ")),
      item.answer !== null && !isHidden(item) && el(item.answer === item.label ? "span.model" : "span.model.differs", {}, `Model: ${labelWords(item.answer)}`),
      el("small", {}, images.map((one) => one.id.split(/[\\/]/).at(-1)).join(", ")),
    ],
    verdictTag(item));
  element.className = item.twin ? "card pair" : "card";
  return element;
}
