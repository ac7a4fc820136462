// One image at its full size, with zoom and, where they apply, channels, slices and a window.

import { ask, el, fill } from "./shared.js";

const MOST_ZOOM = 32;

// `shown` settles once the image, or the reason why there is none, is on the screen. `show` turns to another of a case's.
export function viewer(item, caption, first = {}) {
  const picture = el("img", { alt: "The image of this case", draggable: false });
  const stage = el("div.stage", {}, picture);
  const zoom = zoomable(stage, picture);
  const adjustments = el("span.adjustments");
  const state = { image: 0, depth: 0.5, channel: 0, slice: 0, window: null };
  let step = () => {};

  // One request at a time: a slider moves faster than pictures arrive, and only the newest matters.
  let loading = null;
  const wanted = () => `api/images/${item.number}/${state.channel}/${state.slice}?${new URLSearchParams({ image: state.image, ...state.window })}`;
  async function load() {
    do {
      picture.src = wanted();
      await picture.decode();
    } while (picture.getAttribute("src") !== wanted());
  }
  const fail = (error) => fill(stage, el("p.missing", { role: "alert" }, error.name === "EncodingError" ? "The image could not be loaded." : error.message));
  const draw = () => (loading ??= load().catch(fail).finally(() => { loading = null; }));

  function showChannel(layers, channel) {
    const layer = layers[channel];
    Object.assign(state, { channel, slice: Math.floor(layer.slices * state.depth), window: null });
    const slices = layer.slices > 1 && slider("Slice", 1, layer.slices, 1, state.slice + 1, (value) => {
      state.slice = value - 1;
      draw();
    });
    step = (by) => slices && slices.move(by);
    const option = (_, index) => el("option", { value: index, selected: index === channel }, `Channel ${index + 1}`);
    const channels = el("select", { ariaLabel: "Channel", onchange: ({ target }) => showChannel(layers, +target.value) }, layers.map(option));
    const windows = el("span.adjustments");
    const resetWindow = () => {
      state.window = null;
      if (layer.window) fill(windows, windowSliders(layer, (window) => { state.window = window; draw(); }), el("button", { onclick: resetWindow }, "Usual window"));
      return draw();
    };
    fill(adjustments, layers.length > 1 && channels, slices, windows);
    return resetWindow();
  }

  const show = ({ image = 0, depth = 0.5 }) => ask(`images/${item.number}?image=${image}`).then((layers) => {
    Object.assign(state, { image, depth });
    fill(stage, picture);
    return showChannel(layers, 0);
  }, fail);
  const shown = show(first);
  const tools = el("div.tools", {},
    el("button", { ariaLabel: "Zoom out", onclick: () => zoom(1 / 1.5) }, "−"),
    el("button", { ariaLabel: "Zoom in", onclick: () => zoom(1.5) }, "+"),
    el("button", { onclick: () => zoom(0) }, "Fit"),
    adjustments);
  return { element: el("figure.viewer", {}, caption && el("figcaption", {}, caption), stage, tools), shown, show, zoom, step: (by) => step(by) };
}

function slider(title, min, max, step, value, changed) {
  const input = el("input", { type: "range", min, max, step, ariaLabel: title });
  input.value = value;
  const output = el("output");
  const show = () => { output.value = +(+input.value).toPrecision(5); };
  input.oninput = () => { show(); changed(+input.value); };
  show();
  const move = (by) => { input.value = +input.value + by; input.oninput(); };
  return Object.assign(el("label", {}, title, input, output), { move });
}

function windowSliders({ window: [low, high], range: [least, most] }, changed) {
  const step = 10 ** Math.floor(Math.log10((most - least) / 200));
  const round = (value) => +(Math.round(value / step) * step).toPrecision(12);
  let level = (low + high) / 2;
  let width = high - low;
  const tell = () => changed({ low: level - width / 2, high: level + width / 2 });
  return [
    slider("Level", round(least), round(most), Math.min(step, 1), level, (value) => { level = value; tell(); }),
    slider("Width", Math.min(step, 1), round(2 * (most - least)), Math.min(step, 1), width, (value) => { width = value; tell(); }),
  ];
}

// The wheel or two fingers zoom about the pointer, and dragging moves the picture. Gives the function that zooms.
function zoomable(stage, picture) {
  let scale = 1, x = 0, y = 0;
  const pointers = new Map();

  function place() {
    const within = (offset, side) => Math.min(Math.max(offset, ((1 - scale) * side) / 2), ((scale - 1) * side) / 2);
    [x, y] = [within(x, stage.clientWidth), within(y, stage.clientHeight)];
    picture.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
  }
  function zoom(factor, point) {
    const box = stage.getBoundingClientRect();
    const [across, down] = point ? [point.clientX - box.x - box.width / 2, point.clientY - box.y - box.height / 2] : [0, 0];
    const ratio = Math.min(Math.max(scale * factor, 1), MOST_ZOOM) / scale;
    [scale, x, y] = [scale * ratio, across + (x - across) * ratio, down + (y - down) * ratio];
    place();
  }
  const distance = (one, other) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;

  stage.addEventListener("wheel", (event) => { event.preventDefault(); zoom(event.deltaY < 0 ? 1.15 : 1 / 1.15, event); }, { passive: false });
  stage.ondblclick = (event) => zoom(scale > 1 ? 0 : 3, event);
  stage.onpointerdown = (event) => { stage.setPointerCapture(event.pointerId); pointers.set(event.pointerId, event); };
  stage.onpointerup = stage.onpointercancel = (event) => pointers.delete(event.pointerId);
  stage.onpointermove = (event) => {
    const before = pointers.get(event.pointerId);
    if (!before) return;
    const other = [...pointers.values()].find((pointer) => pointer !== before);
    pointers.set(event.pointerId, event);
    if (other) return zoom(distance(event, other) / distance(before, other), other);
    [x, y] = [x + event.clientX - before.clientX, y + event.clientY - before.clientY];
    place();
  };
  return zoom;
}
