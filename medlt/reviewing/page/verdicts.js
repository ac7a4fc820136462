// Saving a verdict or a note, and taking a verdict back. The page says "Saved" only once the server has it on disk.

import { $, about, ask, el, isHidden, isLabelHidden, labelWords, percent, say, tab, verdictWords } from "./shared.js";

const given = []; // by this tab's reviewer, oldest first
let queue = Promise.resolve();

export function askName() {
  const dialog = $("#naming");
  const input = dialog.querySelector("input");
  input.value = tab.reviewer;
  if (!dialog.open) dialog.showModal();
  return new Promise((resolve) => {
    const close = () => {
      const name = input.value.trim() || tab.reviewer;
      if (name !== tab.reviewer) given.length = 0; // nobody takes back another's verdict
      tab.reviewer = name;
      showName();
      resolve();
    };
    dialog.addEventListener("close", close, { once: true });
  });
}

export function showName() {
  $("#reviewer").textContent = tab.reviewer ? `Reviewer: ${tab.reviewer}` : "Enter your name";
  $("#undo").disabled = !given.length;
  say(`Each verdict is saved at once in ${about.file}`);
}

// Changes reach the server one at a time, in order. A failure is shown, and gives null.
function inTurn(failure, work) {
  queue = queue.then(work).catch((error) => { say(`${failure} ${error.message}`, true); return null; });
  return queue.finally(() => { $("#undo").disabled = !given.length; });
}

export const allSaved = () => queue;

async function post(item, body) {
  if (!tab.reviewer) await askName();
  if (!tab.reviewer) throw new Error("Enter your name first.");
  say("Saving…");
  return ask("verdicts", { case: item.number, reviewer: tab.reviewer, ...body });
}

// Gives the numbers of the cases that took the verdict, or null if the reviewer has moved on or it was not saved.
export function save(item, verdict) {
  const place = location.hash;
  return inTurn("Not saved.", async () => {
    const row = await post(item, verdict);
    const back = `${place}&aside=${item.number}`;
    given.push({ row, item, back });
    const isWhole = verdict.whole_group && row.label && item.alike_count;
    const group = isWhole ? `, for the whole ${about.noun}` : "";
    const hidden = isWhole || !item.other_count ? revealed(item) : ""; // it would give away the group's other images
    say([`Saved: ${verdictWords(row, item)}${group}.${hidden} `, el("a", { href: back }, "Add a note to that case")]);
    return location.hash === place ? row.cases : null;
  });
}

export const saveNote = (item, note) => inTurn("The note is not saved.", async () => {
  await post(item, { verdict: "note", note });
  say("Note saved.");
  return true;
});

function revealed(item) {
  if (!isHidden(item)) return "";
  if (item.kind === "found" && about.wanted) return ` The model’s probability of ${labelWords(about.wanted)} was ${percent(item.score)}.`;
  const label = isLabelHidden(item) && item.label !== null && !item.twin ? ` The label was ${labelWords(item.label)}.` : "";
  return label + (item.answer === null ? "" : ` The model said ${labelWords(item.answer)}.`);
}

// Gives the address of the case whose verdict was taken back.
export const undo = () => inTurn("Not undone.", async () => {
  if (!given.length) return null;
  const { row, item, back } = given.at(-1);
  await ask("undo", row);
  given.pop();
  say(`Undone: ${verdictWords(row, item)}.`);
  return back;
});
