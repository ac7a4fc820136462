// One case: its image, what is known about it, and its verdict.

import { choices } from "./choices.js";
import { PER_PAGE, numbersOf, titleOf } from "./list.js";
import {
  about, address, ask, askAsReviewer, counted, el, fill, isDisputed, isHidden, isLabelHidden, labelWords, link, nameOf,
  nameOfReviewer, number, ownVerdict, percent, say, tab, thumbnail, verdictTag, verdictWords,
} from "./shared.js";
import { askName, save, saveNote } from "./verdicts.js";
import { viewer } from "./viewer.js";

const SECONDS_BETWEEN_ASKING = 3;

// `at` is a place in the list that `choice` gives. `aside` is another case that was opened from there.
export async function oneCase({ at: asked, aside: opened, ...choice }, go) {
  if (!tab.reviewer) await askName();
  const numbers = await numbersOf(choice, asked === undefined);
  const at = Math.max(Math.floor(asked) || 0, 0);
  const aside = +opened === numbers[at] ? undefined : opened;
  const place = (to) => address("case", { ...choice, at: to });
  if (asked === undefined) window.history.replaceState(null, "", place(0));
  const toList = link("list", { ...choice, page: Math.floor(at / PER_PAGE) + 1 }, `‹ ${titleOf(choice)}`);
  if (at >= numbers.length && aside === undefined) {
    const end = el("section.pile", {}, el("h1", {}, "That was the last case"), el("p", {}, `Your verdicts are in ${about.file}.`), link("", {}, "Back to the overview"));
    return { view: [el("nav.crumbs", {}, toList), end], keys: { ArrowLeft: () => go(place(Math.max(numbers.length - 1, 0))) } };
  }
  const item = await askAsReviewer(`cases/${aside ?? numbers[at]}`);
  const open = (other, ...children) => link("case", { ...choice, at, aside: other.number }, ...children);
  const heaviest = isHidden(item) ? undefined : item.pictures.toSorted((one, other) => other.weight - one.weight)[0];
  const viewers = item.twin
    ? [item, item.twin].map((one) => viewer(one, !isLabelHidden(item) && [el("b", {}, labelWords(one.label)), " · ", open({ number: one.alone }, one.id)]))
    : [viewer(item, false, heaviest)];

  const note = noteField(item);
  const whole = el("input", { type: "checkbox", checked: about.by_group && item.label !== null });
  // A blind reader is told of a dispute only in the list of disputes.
  const showsDispute = isDisputed(item) && (!isHidden(item) || choice.state === "disputed");
  let isSeen = false; // a key pressed twice must not judge an image that was never shown
  async function give(verdict, label = "", extras = {}) {
    if (!isSeen) return false;
    isSeen = false;
    const done = await save(item, { verdict, label, note: note.value, whole_group: whole.checked, settles: showsDispute, ...extras });
    isSeen = !done;
    if (!done) return false;
    let next = at;
    while (aside === undefined && (next === at || done.includes(numbers[next]))) next += 1;
    go(place(next));
    return true;
  }
  const buttons = choices(item, give);
  buttons.element.ariaBusy = "true";
  Promise.all(viewers.map((one) => one.shown)).then(() => { isSeen = true; buttons.element.ariaBusy = "false"; });

  const move = (by) => { if (aside === undefined && at + by >= 0) go(place(at + by)); };
  const steps = aside === undefined
    ? [toList, el("span.push", {}, `Case ${number(at + 1)} of ${number(numbers.length)}`),
      el("button", { disabled: at === 0, onclick: () => move(-1) }, "Previous"), el("button", { onclick: () => move(1) }, "Skip")]
    : el("a", { href: place(at) }, `‹ Back to case ${number(at + 1)}`);
  const small = (other) => open(other, thumbnail(other), !isLabelHidden(item) && el("b", {}, labelWords(other.label)), other.verdicts && !isHidden(item) && verdictTag(other));
  const wholeGroup = item.alike_count > 0 && el("label.whole", {}, whole, el("kbd", {}, "A"), `Same label for ${counted(item.alike_count, `other ${about.unit}`)} of this ${about.noun}`);
  const all = (act) => () => viewers.forEach(act);
  return {
    view: [
      el("nav.crumbs", {}, steps),
      el("div.case", {},
        standing(item, showsDispute),
        el("div.viewers", {}, viewers.map((one) => one.element), saliency(item)),
        el("aside", {}, el("div.heading", {}, heading(item)), buttons.element, wholeGroup, note, history(item), facts(item)),
        el("div.beside", {}, pictures(item, viewers[0], heaviest), others(item, small), !item.twin && !isHidden(item) && nearest(item, small))),
    ],
    keys: {
      ...buttons.keys,
      ArrowLeft: () => move(-1), ArrowRight: () => move(1),
      ",": all((one) => one.step(-1)), ".": all((one) => one.step(1)),
      "+": all((one) => one.zoom(1.5)), "=": all((one) => one.zoom(1.5)), "-": all((one) => one.zoom(1 / 1.5)),
      n: () => note.focus(), a: () => whole.click(),
    },
  };
}

// A note is saved when its field is left, with a verdict or without.
function noteField(item) {
  const value = item.verdicts.findLast((row) => row.mine && (row.note || row.verdict === "note"))?.note ?? "";
  const note = el("input.note", { ariaLabel: "Note", placeholder: "Note on this case (N)", maxLength: 2000, value });
  note.onkeydown = ({ key }) => { if (key === "Enter" || key === "Escape") note.blur(); };
  note.oninput = () => {
    note.classList.add("unsaved");
    say("Press Enter to save the note on the case that is on the screen.");
  };
  note.onblur = async () => {
    if (note.matches(".unsaved") && await saveNote(item, note.value)) note.classList.remove("unsaved");
  };
  return note;
}

// At the top of the case, so that a reviewed case looks reviewed on any screen.
function standing(item, showsDispute) {
  const own = ownVerdict(item);
  const words = (row) => `${verdictWords(row, item)} by ${nameOfReviewer(row)}${row.settles ? ", which settles it" : ""}.`;
  const rows = isHidden(item) ? [] : item.verdicts.filter((row) => row === own || row.in_force);
  const lines = rows.map((row) => el(row.in_force || row.verdict === "unsure" ? "span" : "del", {}, words(row)));
  if (!showsDispute) return lines.length > 0 && el(own ? "div.standing.done" : "div.standing", {}, lines);
  const isParty = own?.in_force && !own.settles;
  return el("div.standing.disputed", {}, el("b", {}, "Reviewers disagree. ", isParty ? "A third reader can settle it." : "Your verdict settles it."), lines);
}

function saliency(item) {
  return item.saliency && !isHidden(item) && el("figure.viewer.map", {},
    el("div.stage", {}, el("img", { src: `api/images/${item.number}/saliency`, alt: "Saliency map" })),
    el("figcaption.soft", {}, `Brighter is more evidence for ${nameOf(item.saliency)}. A rough guide.`));
}

function heading(item) {
  const hasAnswer = item.answer !== null || item.score !== null;
  return [
    item.twin
      ? el("h1", {}, `Do these show the same ${about.noun}?`)
      : el("h1", {}, isLabelHidden(item) ? `What does this ${about.unit} show?` : [item.label !== null && el("small", {}, "Labelled as "), labelWords(item.label)]),
    hasAnswer && el("div.answer", {}, isHidden(item) ? "The model’s answer is hidden until your verdict." : answer(item)),
  ];
}

function answer(item) {
  if (item.twin) return `Likeness of their fine detail: ${item.score.toFixed(2)} of 1. Below 0.5, most pairs only look alike.`;
  if (item.kind === "off_topic") return "This is one of the pictures least like all the others.";
  if (item.kind === "A" || item.kind === "B") return `This image falls in set ${item.kind}.`;
  if (item.kind === "found") {
    return about.wanted ? `The model’s probability of ${nameOf(about.wanted)}: ${percent(item.score)}` : `Likeness to your examples: ${item.score.toFixed(2)} of 1`;
  }
  const isLabel = (code) => code === item.label || item.label.split("|").includes(code);
  const bar = ([code, share]) => el("div.bar", {}, el("span", {}, nameOf(code), isLabel(code) && el("b", {}, " (label)")), el("progress", { value: share }), percent(share));
  return [
    item.kind === "label" ? "The model suggests " : "The model says ",
    el("b", {}, labelWords(item.answer)),
    item.probabilities.map(bar),
  ];
}

function history(item) {
  if (isHidden(item) || !item.verdicts.length) return false;
  const entry = (row) => el("li", {}, el("b", {}, verdictWords(row, item)), ` by ${nameOfReviewer(row)}`, row.note && el("q", {}, row.note));
  return el("section.history", {}, el("h3", {}, "Verdicts and notes, oldest first"), el("ol", {}, item.verdicts.map(entry)));
}

function facts(item) {
  if (isLabelHidden(item)) return false; // an id or a column of the table may name the disease
  if (item.twin) return el("p.soft", {}, "Choose an image’s name to check its label.");
  const isForRarity = !isHidden(item) && item.probabilities.some(([, share]) => share > item.probabilities[0][1]);
  const group = item.group !== item.id && item.kind !== "found" ? [[about.noun[0].toUpperCase() + about.noun.slice(1), item.group]] : [];
  return [
    isForRarity && el("p.soft", {}, "The model’s answer allows for rarity, so it need not be the likeliest disease."),
    el("dl", {}, [[about.unit === "case" ? "Case" : "Image", item.id], ...group, ...item.metadata].map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)])),
    item.kind === "test" && el("p.soft", {}, "Training leaves test labels as they are unless told otherwise: correcting only the model’s mistakes would flatter it."),
  ];
}

// A blind reader sees each image once, and is not told which one the model relied on.
function pictures(item, { show }, heaviest) {
  const listed = heaviest ? item.pictures : [...new Map(item.pictures.map(({ image, name }) => [image, { image, name }])).values()];
  const isWeighed = heaviest?.weight !== undefined;
  const button = (one, index) => el("button", { ariaPressed: String(heaviest ? one === heaviest : index === 0), onclick: () => choose(one, index) },
    thumbnail({ number: item.number, ...one }), isWeighed && el("b", {}, percent(one.weight)), !isLabelHidden(item) && about.unit === "case" && one.name.split("/").pop());
  const buttons = listed.map(button);
  function choose(one, index) {
    buttons.forEach((each, place) => { each.ariaPressed = String(place === index); });
    show(one);
  }
  const title = about.unit === "case" ? "The images of this case" : "The slices that counted most";
  return listed.length > 1 && el("section.images", {}, el("h3", {}, title, isWeighed && ", with their weight in the answer"), el("div.strip", {}, buttons));
}

function others(item, small) {
  const count = item.other_count > item.others.length ? `${item.others.length} of ${counted(item.other_count, `other ${about.unit}`)}` : `Other ${about.unit}s`;
  return item.others.length > 0 && el("section.others", {}, el("h3", {}, `${count} of this ${about.noun}`), el("div.strip", {}, item.others.map(small)));
}

function nearest(item, small) {
  const [progress, strip] = [el("small"), el("div.strip")];
  const title = el("h3", {}, about.source === "audit" ? "The most similar cases" : "The most similar training cases", " ", progress);
  const section = el("section.nearest", { hidden: true }, title, strip);
  let before = "";
  async function refresh() {
    try {
      const { cases, done, total } = await ask(`cases/${item.number}/nearest`);
      progress.textContent = done < total ? `so far: ${number(done)} of ${number(total)} compared` : "";
      if (before !== (before = JSON.stringify(cases))) fill(strip, cases.map(small));
      section.hidden = !cases.length && done === total;
      if (done < total) setTimeout(() => section.isConnected && refresh(), 1000 * SECONDS_BETWEEN_ASKING);
    } catch (error) {
      [progress.textContent, section.hidden] = [error.message, false];
    }
  }
  refresh();
  return section;
}
