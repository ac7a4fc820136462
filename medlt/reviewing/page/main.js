// Draws the screen that the address names, and hands it the keys.

import { oneCase } from "./case.js";
import { environments } from "./environments.js";
import { list } from "./list.js";
import { overview } from "./overview.js";
import { $, about, el, fill, link, tab } from "./shared.js";
import { allSaved, askName, showName, undo } from "./verdicts.js";

const SCREENS = new Map([["list", list], ["case", oneCase]]);
const first = about.source === "shortcuts" ? environments : overview;
let keys = {};
let latest = 0;

async function draw() {
  const turn = ++latest;
  const [, name = "", choice = ""] = location.hash.match(/^#([^?]*)\??(.*)/) ?? [];
  keys = {};
  document.activeElement.blur(); // saves a note that is being typed
  $("main").inert = true; // the old screen's buttons belong to another case
  await allSaved();
  const screen = await (SCREENS.get(name) ?? first)(Object.fromEntries(new URLSearchParams(choice)), go)
    .catch((error) => ({ view: [el("p.failed", { role: "alert" }, error.message), link("", {}, "Back to the overview")] }));
  if (turn !== latest) return;
  keys = screen.keys ?? {};
  fill($("main"), screen.view).inert = false;
  scrollTo(0, 0);
}

function go(address) {
  history.replaceState(null, "", address); // so that the browser's Back leads to the list, not through every case
  draw();
}

async function takeBack() {
  const address = await undo();
  if (address) go(address);
}

addEventListener("keydown", (event) => {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const target = event.target;
  const isTyping = target.matches("input:not([type=checkbox], [type=range]), select, dialog *");
  const isSliding = target.matches("[type=range]") && key.startsWith("Arrow");
  const isShortcut = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  const isHeldVerdict = event.repeat && /^[a-z0-9]$/.test(key);
  const act = key === "z" ? takeBack : keys[key];
  if (isTyping || isSliding || isShortcut || isHeldVerdict || !act) return;
  event.preventDefault();
  act();
});
addEventListener("hashchange", draw);
addEventListener("beforeunload", (event) => { if ($(".note.unsaved")) event.preventDefault(); });

document.title = `Review: ${about.title}`;
$("#title").textContent = about.title;
$("#synthetic").hidden = !about.synthetic;
function setBlind(toModel, toLabel) {
  tab.blind = $("#blind").checked = toModel;
  tab.blindToLabel = $("#blind-to-label").checked = toLabel;
  draw();
}
$("#blind").onchange = ({ target }) => setBlind(target.checked, false);
$("#blind-to-label").onchange = ({ target }) => setBlind(tab.blind || target.checked, target.checked);
$("#reviewer").onclick = () => askName().then(() => go("#")); // a place in one reviewer's list means nothing in another's
$("#undo").onclick = takeBack;
showName();
setBlind(tab.blind, tab.blindToLabel);
