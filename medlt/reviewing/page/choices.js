// The buttons that give a verdict, and the key for each.

import { about, el } from "./shared.js";

const DIGITS = [..."1234567890"];

// `give(verdict, label)` saves. `typed` holds the diseases that were named on this page and that the dataset lacks.
export function choices(item, give, typed) {
  const keys = {};
  function button(key, text, onclick, style = "") {
    if (key) keys[key] = onclick;
    return el(`button${style}`, { onclick }, key && el("kbd", {}, key.length > 1 ? key : key.toUpperCase()), el("span", {}, text));
  }
  const unsure = button("u", "Unsure", () => give("unsure"));
  if (item.twin) {
    const same = button("c", `The same ${about.noun}`, () => give("confirm"), ".primary");
    return { keys, element: el("div.choices", {}, same, button("x", `Different ${about.noun}s`, () => give("exclude")), unsure) };
  }
  const element = el("div.choices", {},
    item.label !== null && button("c", "The label is right", () => give("confirm"), ".primary"),
    (about.exclusive ? oneDisease : findings)(item, give, button, typed),
    button("x", "Leave this image out", () => give("exclude")),
    unsure);
  return { keys, element };
}

function oneDisease(item, give, button, typed) {
  const classes = [...about.classes, ...[...typed].map((name) => [name, name])];
  const other = el("input", { ariaLabel: "Another disease", placeholder: "Another disease: type it, then Enter", maxLength: 100 });
  other.onkeydown = ({ key }) => {
    const text = other.value.trim();
    if (key !== "Enter" || !text) return;
    const known = classes.find((names) => names.some((name) => name.toLowerCase() === text.toLowerCase()));
    if (!known) typed.add(text);
    give("relabel", known?.[0] ?? text);
  };
  return [
    el("h3", {}, item.label === null ? "This image shows" : "Or change it to"),
    el("div.classes", {}, classes.map(([code, name], index) => button(DIGITS[index], name, () => give("relabel", code)))),
    item.label === null && other,
  ];
}

function findings(item, give, button) {
  const parts = (item.verdicts.findLast((row) => row.mine && row.verdict === "relabel")?.label ?? item.label ?? "").split("|");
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
    el("h3", {}, item.label === null ? "Tick what this image shows" : "Or tick what it shows"),
    el("div.classes", {}, rows),
    button("s", "Save these findings", () => give("relabel", cell()), item.label === null ? ".primary" : ""),
  ];
}
