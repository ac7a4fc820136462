// The first screen for the table of `medlt shortcuts`: in each class, the two sets side by side.

import { KINDS, about, askAsReviewer, counted, el, link, nameOf, query, tab, thumbnail } from "./shared.js";

const CLASSES_SHOWN = 4;
const IMAGES_SHOWN = 6;

export async function environments() {
  if (tab.blind) return { view: el("p.soft", {}, "This screen shows labels and the model’s answers. Stop hiding them to see it.") };
  const { cases } = await askAsReviewer("counts", "worst=1"); // the images that have a map
  const classes = about.classes.map(([code], index) => [code, cases[index]]).filter(([, count]) => count > 0);
  classes.sort(([a, inA], [b, inB]) => (b === about.wanted) - (a === about.wanted) || inB - inA);
  const row = async ([code]) => el("section", {},
    el("h2", {}, nameOf(code)),
    el("div.sides", {}, await Promise.all(about.kinds.map((kind) => side({ kind, is: code })))));
  return {
    view: [
      el("h1", {}, "What do the images on the left have in common?"),
      el("p", {}, about.summary),
      el("p.soft", {}, `Look for a ruler, a marker, a border, a tint or a view. The clearest examples are here, each above a rough map of the model’s evidence for ${nameOf(about.wanted)}.`),
      el("p.actions", {}, about.kinds.map((kind) => link("list", { kind }, `${KINDS[kind]}: see all`))),
      await Promise.all(classes.slice(0, CLASSES_SHOWN).map(row)),
    ],
  };
}

async function side(choice) {
  const [all, mapped] = await Promise.all([choice, { ...choice, worst: 1 }].map((own) => askAsReviewer("list", query(own))));
  const map = (number) => el("img", { src: `api/images/${number}/saliency`, alt: "No evidence" });
  const tile = (number) => link("case", { ...choice, at: all.indexOf(number) }, thumbnail({ number }), map(number));
  return el("div.pile", {},
    el("p", {}, el("b", {}, `${KINDS[choice.kind]}: `), link("list", choice, counted(all.length, "image"))),
    el("div.strip", {}, mapped.slice(0, IMAGES_SHOWN).map(tile)));
}
