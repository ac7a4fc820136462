// The first screen: every count on it leads to its cases.

import { KINDS, about, askAsReviewer, counted, el, filter, link, number, percent, query, subgroupFilters, tab } from "./shared.js";

const HINTS = {
  label: "A model that never saw these images disagrees with their labels. Many will be hard cases, and rightly labelled.",
  twin: `They are filed under different ${about.noun}s. If one is trained on and the other tested, results look too good.`,
  off_topic: "These are the least like all the others. They may be unusual cases, or no cases at all.",
  found: "The likeliest come first. An image that you label is added to the training data.",
};

export async function overview(chosen) {
  const isRun = about.source === "run";
  const choice = isRun ? { kind: about.kinds[0], ...chosen } : chosen;
  const counts = await askAsReviewer("counts", query(choice));
  const parts = isRun && about.kinds.length > 1 && about.kinds.map((kind) => [kind, KINDS[kind]]);
  const filters = el("div.filters", {}, parts && filter("", choice, "kind", "Part", parts), subgroupFilters("", choice));
  const piles = (isRun ? [choice.kind] : about.kinds).map((kind) => pile({ ...choice, kind }, counts.kinds[kind]));
  const hasMatrix = isRun && about.exclusive && counts.confusion && !tab.blind;
  const worst = counts.worst > 0 && !tab.blind && el("section.pile", {},
    el("h2", {}, "The worst mistakes"),
    el("p.soft", {}, "For each disease, the wrong answers that the model was surest of, with a map of where it looked."),
    el("p.actions", {}, link("list", { ...choice, worst: 1 }, `See ${counted(counts.worst, "mistake")}`)));
  return { view: [filters, el("div.piles", {}, piles, worst), isRun && !tab.blindToLabel && diseases(choice, counts), hasMatrix && matrix(choice, counts)] };
}

function pile(choice, counts) {
  const some = (state, text) => counts[state] > 0 && link("list", { ...choice, state }, `${text}: ${number(counts[state])}`);
  const start = link("case", { ...choice, state: "open" }, counts.done ? "Carry on" : "Start reviewing");
  start.className = "button primary";
  return el("section.pile", {},
    el("h2", {}, KINDS[choice.kind]),
    HINTS[choice.kind] && el("p.soft", {}, HINTS[choice.kind]),
    el("progress", { max: counts.all || 1, value: counts.done }),
    el("p", {}, tab.reviewer
      ? `${number(counts.done)} of ${counted(counts.all, "case")} reviewed by you`
      : `${counted(counts.all, "case")}. Enter your name to see your progress.`),
    el("p.actions", {}, counts.open > 0 && start, link("list", choice, "See all"), !tab.blind && some("unsure", "Unsure"), some("disputed", "Reviewers disagree")));
}

const cell = (count, choice) => el("td", {}, count ? link("list", choice, number(count)) : el("span.soft", {}, "0"));

const table = (headings, rows) =>
  el("div.scroll", {}, el("table", {}, el("thead", {}, el("tr", {}, headings.map((text) => el("th", {}, text)))), el("tbody", {}, rows)));

function diseases(choice, { cases, caught, false_alarms }) {
  const rows = about.classes.map(([code, name], index) => el("tr", {},
    el("th", {}, name),
    cell(cases[index], { ...choice, is: code }),
    !tab.blind && [
      cell(caught[index], { ...choice, is: code, called: code }),
      cell(cases[index] - caught[index], { ...choice, is: code, uncalled: code }),
      cell(false_alarms[index], { ...choice, not: code, called: code }),
      el("td", {}, cases[index] ? percent(caught[index] / cases[index]) : "no cases"),
    ]));
  const headings = ["Disease", "Images", ...(tab.blind ? [] : ["Caught", "Missed", "False alarms", "Share caught"])];
  return el("section.diseases", {},
    el("h2", {}, "By disease"),
    el("p.soft", {}, "Choose a number to see those cases. These are counts of images before any verdict; the report says how certain they are."),
    table(headings, rows));
}

function matrix(choice, { confusion, cases }) {
  const rows = about.classes.map(([truth, name], row) => el("tr", {},
    el("th", {}, name),
    about.classes.map(([answer], column) => {
      const square = cell(confusion[row][column], { ...choice, is: truth, called: answer });
      square.style.setProperty("--share", confusion[row][column] / (cases[row] || 1));
      square.classList.toggle("right", row === column);
      return square;
    })));
  return el("section.matrix", {},
    el("h2", {}, "What the model took each disease for"),
    el("p.soft", {}, "Each row is a label, and each column an answer of the model."),
    table(["", ...about.classes.map(([, name]) => name)], rows));
}
