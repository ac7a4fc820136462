// The buttons that give a verdict, and the key for each.

import { about, el, fill, isLabelHidden, ownVerdict } from "./shared.js";

const DIGITS = [..."1234567890"];
const added = new Set(about.added); // diseases that a reviewer named and the dataset lacks

// `give(verdict, label, extras)` saves, and says whether it could.
export function choices(item, give) {
  const keys = {};
  const own = ownVerdict(item);
  function button(key, text, onclick, style = "") {
    if (key) keys[key] = onclick;
    return el(`button${style}`, { onclick }, key && el("kbd", {}, key.toUpperCase()), el("span", {}, text));
  }
  const verdict = (key, text, name, style = "") => button(key, text, () => give(name), own?.verdict === name ? ".chosen" : style);
  const unsure = verdict("u", "Unsure", "unsure");
  const first = own ? "" : ".primary";
  if (item.twin) {
    const same = verdict("c", `The same ${about.noun}`, "confirm", first);
    return { keys, element: el("div.choices", {}, same, verdict("x", `Different ${about.noun}s`, "exclude"), unsure) };
  }
  const label = isLabelHidden(item) ? null : item.label;
  const element = el("div.choices", {},
    label !== null && verdict("c", "The label is right", "confirm", first),
    (about.exclusive ? oneDisease : findings)(item, label, give, button),
    el("div.halves", {}, verdict("x", "Leave it out", "exclude"), unsure));
  return { keys, element };
}

function oneDisease(item, label, give, button) {
  const isFound = item.label === null;
  const classes = [...about.classes, ...(isFound ? [...added] : []).map((name) => [name, name])];
  const relabel = (code) => give("relabel", code, { new_disease: added.has(code) });
  const other = el("input", { ariaLabel: "Another disease", placeholder: "Another disease: type it, then Enter", maxLength: 100 });
  const question = el("div");
  other.oninput = () => fill(question);
  other.onkeydown = ({ key }) => {
    const text = other.value.trim();
    if (key !== "Enter" || !text) return;
    const known = classes.find((names) => names.some((name) => name.toLowerCase() === text.toLowerCase()));
    const add = async () => { if (await give("relabel", text, { new_disease: true })) added.add(text); };
    if (known) relabel(known[0]);
    else fill(question, el("button.primary", { onclick: add }, `Add “${text}” as a new disease`));
  };
  const own = ownVerdict(item);
  const style = (code) => (own?.verdict === "relabel" && own.label === code ? ".chosen" : "");
  return [
    el("h3", {}, label === null ? "This image shows" : "Or change it to"),
    el("div.classes", {}, classes.map(([code, name], index) => button(DIGITS[index], name, () => relabel(code), style(code)))),
    isFound && [other, question],
  ];
}

function findings(item, label, give, button) {
  const own = ownVerdict(item);
  const parts = (own?.verdict === "relabel" ? own.label : label ?? "").split("|");
  const states = about.classes.map(([code]) => (parts.includes(code) ? "present" : parts.includes(`${code}?`) ? "unknown" : "absent"));
  const next = { absent: "present", present: "absent", unknown: "present" };
  const rows = about.classes.map(([, name], index) => {
    const set = (state) => {
      states[index] = tick.dataset.state = state;
      tick.ariaPressed = { present: "true", absent: "false", unknown: "mixed" }[state];
    };
    const tick = button(DIGITS[index], name, () => set(next[states[index]]));
    const doubt = el("button", { ariaLabel: `Cannot tell: ${name}`, title: "Cannot tell", onclick: () => set(states[index] === "unknown" ? "absent" : "unknown") }, "?");
    set(states[index]);
    return el("div.finding", {}, tick, doubt);
  });
  const cell = () => about.classes.flatMap(([code], index) => ({ present: code, unknown: `${code}?`, absent: [] })[states[index]]).join("|");
  return [
    el("h3", {}, label === null ? "Tick what this image shows" : "Or tick what it shows"),
    el("div.classes", {}, rows),
    button("s", "Save these findings", () => give("relabel", cell()), label === null ? ".primary" : ""),
  ];
}
