// Saving a verdict and taking it back. The page says "Saved" only once the server has it on disk.

import { $, about, ask, isHidden, labelWords, percent, say, tab, verdictWords } from "./shared.js";

const given = []; // by this tab, oldest first
let isBusy = false;

export function askName() {
  const dialog = $("#naming");
  const input = dialog.querySelector("input");
  input.value = tab.reviewer;
  if (!dialog.open) dialog.showModal();
  return new Promise((resolve) => {
    const close = () => {
      tab.reviewer = input.value.trim() || tab.reviewer;
      showName();
      resolve();
    };
    dialog.addEventListener("close", close, { once: true });
  });
}

export function showName() {
  $("#reviewer").textContent = tab.reviewer ? `Reviewer: ${tab.reviewer}` : "Enter your name";
}

async function alone(failure, work) {
  if (isBusy) return null;
  isBusy = true;
  try {
    return await work();
  } catch (error) {
    say(`${failure} ${error.message}`, true);
    return null;
  } finally {
    isBusy = false;
    $("#undo").disabled = !given.length;
  }
}

export const save = (item, verdict) => alone("Not saved.", async () => {
  const place = location.hash;
  if (!tab.reviewer) await askName();
  if (!tab.reviewer) throw new Error("Enter your name first.");
  say("Saving…");
  const row = await ask("verdicts", { case: item.number, reviewer: tab.reviewer, ...verdict });
  given.push({ row, item, place });
  say(`Saved: ${verdictWords(row, item)}.${isHidden(item) ? revealed(item) : ""}`);
  return location.hash === place;
});

function revealed(item) {
  if (item.kind === "found" && about.wanted) return ` The model’s probability of ${labelWords(about.wanted)} was ${percent(item.score)}.`;
  return item.answer === null ? "" : ` The model said ${labelWords(item.answer)}.`;
}

// Gives the address of the case whose verdict was taken back.
export const undo = () => alone("Not undone.", async () => {
  if (!given.length) return null;
  const { row, item, place } = given.at(-1);
  await ask("undo", row);
  given.pop();
  say(`Undone: ${verdictWords(row, item)}.`);
  return `${place}&aside=${item.number}`;
});
