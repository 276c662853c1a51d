// Every picture on the page shows one instant of one reel: a clip, or one of the worst pairs.
// Names come from users' files, so they only ever reach the page as text nodes.

const FRAME_MS = 70;
const ZOOMS = [1, 2, 4];
const PROFILE_PAIRS = 4;
const MAPS = { depth: "Depth", masks: "Moving objects", confidence: "Confidence" };
const MAP_NOTES = { depth: "near is warm", masks: "", confidence: "bright is sure" };
const PATH_VIEW = { width: 400, margin: 24 };

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const reels = [...data.clips, ...data.worst];
const sources = new Map(data.sources.map((source) => [source.name, source]));
const view = { zoom: 1, x: 0.5, y: 0.5 };
let reel = null; // the chosen one, with its `images` decoded
let panels = [];
let timer = null;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function labelled(name) {
  const { style, label } = sources.get(name);
  return element("span", {}, element("i", { className: `dot ${style}` }), label);
}

function offer(select, options, chosen) {
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  select.value = options.some(([value]) => value === chosen) ? chosen : options[0][0];
  select.hidden = options.length < 2;
}

// Choosing what to show

async function choose(number) {
  const shots = reels[number].shots.map((index) => data.shots[index]);
  const uris = shots.flatMap((shot) => [...Object.values(shot.pictures).flat(), ...Object.values(shot.maps)]);
  const images = new Map(await Promise.all([...new Set(uris)].map(load)));
  reel = { shots, images, scene: data.scenes[reels[number].scene], frames: shots[0].times_ms.length };
  $("reel").value = number;
  [...$("worst").children].forEach((button, rank) => {
    button.ariaPressed = rank + data.clips.length === number;
  });
  $("time").max = shots.length * reel.frames - 1;
  $("time").value = 0;
  build();
}

function load(uri) {
  return new Promise((resolve) => {
    const image = element("img", { src: uri, onload: () => resolve([uri, image]) });
  });
}

function build() {
  const has = (name) => reel.shots.some((shot) => name in shot.pictures);
  const shown = ["blurred", "rs", $("method").value, "truth"].filter(has);
  const options = data.sources.filter(({ name }) => has(name)).map(({ name, label }) => [name, label]);
  offer($("left"), options, $("left").value);
  offer($("right"), options, $("right").value || $("method").value);

  const maps = Object.keys(MAPS).filter((name) => reel.shots.some((shot) => name in shot.maps));
  const paths = Object.keys(reel.scene.paths).length ? [trajectory()] : [];
  const pictures = shown.map((name) => panel(name, labelled(name), (now) => picture(now, name), (now) => score(now, name)));
  const extras = maps.map((name) => panel(name, element("span", {}, MAPS[name]), (now) => now.shot.maps[name], () => MAP_NOTES[name]));
  // A lone map joins the pictures if they leave room. Perception's results get a row of their own.
  const together = pictures.length + extras.length + paths.length <= 5;
  const rows = together ? [[...pictures, ...extras, ...paths], []] : [pictures, [...extras, ...paths]];
  $("viewer").style.setProperty("--panels", Math.max(...rows.map((row) => row.length)));
  $("panels").replaceChildren(...rows[0].map(({ figure }) => figure));
  $("maps").replaceChildren(...rows[1].map(({ figure }) => figure));
  const profiles = shown.map(profile);
  $("profiles").replaceChildren(...profiles.map(({ figure }) => figure));
  panels = [...rows.flat(), ...profiles];
  draw();
}

// Drawing

function instant(position) {
  return { position, shot: reel.shots[Math.floor(position / reel.frames)], frame: position % reel.frames };
}

function picture({ shot, frame }, name) {
  const uris = shot.pictures[name] ?? [];
  return uris[Math.min(frame, uris.length - 1)];
}

function score({ shot, frame }, name) {
  const psnr = shot.psnr[name]?.[frame];
  if (psnr == null) return "";
  const gain = psnr - shot.psnr.blurred[frame];
  const signed = data.methods.includes(name) ? ` (${gain < 0 ? "−" : "+"}${Math.abs(gain).toFixed(1)})` : "";
  return `${psnr.toFixed(1)} dB${signed}`;
}

// The part of a picture in view, in shares of its size.
function crop() {
  const size = 1 / view.zoom;
  const start = (centre) => Math.min(Math.max(centre - size / 2, 0), 1 - size);
  return { left: start(view.x), top: start(view.y), size };
}

// Fill a canvas with a picture, from the share `from` of its width on. With no picture, blank it.
function paint(canvas, uri, from = 0) {
  const { width, height } = reel.images.get(reel.shots[0].pictures.blurred[0]);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  const target = [from * width, 0, (1 - from) * width, height];
  const image = reel.images.get(uri);
  const { left, top, size } = crop();
  context.clearRect(...target);
  if (image) {
    const [x, y, across, down] = [left + from * size, top, (1 - from) * size, size];
    context.drawImage(image, x * image.width, y * image.height, across * image.width, down * image.height, ...target);
  }
}

function panel(name, title, uriAt, noteAt) {
  const canvas = element("canvas", { onclick: lookAt });
  const note = element("span");
  const figure = element("figure", {}, element("div", { className: "picture" }, canvas), element("figcaption", {}, title, note));
  figure.dataset.name = name;
  const update = (now) => {
    paint(canvas, uriAt(now));
    note.textContent = uriAt(now) ? noteAt(now) : "none for this pair";
  };
  return { figure, update };
}

// The row at the centre of interest through a few pairs. A dark line stands for the time between.
function profile(name) {
  const canvas = element("canvas");
  const figure = element("figure", { className: "picture" }, canvas, element("figcaption", {}, labelled(name)));
  let drawn = "";
  const update = (now) => {
    const count = Math.min(PROFILE_PAIRS, reel.shots.length);
    const first = Math.min(Math.floor(reel.shots.indexOf(now.shot) / count) * count, reel.shots.length - count);
    const wanted = JSON.stringify([first, view]);
    if (wanted === drawn) return;
    drawn = wanted;
    const { left, size } = crop();
    const { width } = reel.images.get(reel.shots[0].pictures.blurred[0]);
    Object.assign(canvas, { width, height: count * (reel.frames + 1) - 1 });
    const context = canvas.getContext("2d");
    context.fillRect(0, 0, width, canvas.height);
    for (let step = 0; step < count * reel.frames; step++) {
      const image = reel.images.get(picture(instant(first * reel.frames + step), name));
      if (!image) continue;
      const row = Math.min(Math.floor(view.y * image.height), image.height - 1);
      const line = step + Math.floor(step / reel.frames);
      context.drawImage(image, left * image.width, row, size * image.width, 1, 0, line, width, 1);
    }
  };
  return { figure, update };
}

// The camera's path from above. Each point is a pair's number, x and y.
function trajectory() {
  const names = ["truth", "blurred", "rs", $("method").value].filter((name) => name in reel.scene.paths);
  const frame = reel.scene.paths.truth ?? Object.values(reel.scene.paths).flat();
  const image = reel.images.get(reel.shots[0].pictures.blurred[0]);
  const sides = [PATH_VIEW.width, (PATH_VIEW.width * image.height) / image.width];
  const ranges = [1, 2].map((axis) => frame.map((point) => point[axis])).map((values) => [Math.min(...values), Math.max(...values)]);
  const scale = Math.min(...ranges.map(([low, high], axis) => (sides[axis] - 2 * PATH_VIEW.margin) / (high - low || 1e-9)));
  const place = ([, ...point]) => point.map((value, axis) => sides[axis] / 2 + (value - (ranges[axis][0] + ranges[axis][1]) / 2) * scale);
  const lines = names.map((name) => {
    const points = reel.scene.paths[name].map(place).join(" ");
    return shape("g", { class: sources.get(name).style }, shape("polyline", { points }));
  });
  const marker = shape("circle", { r: 6, class: sources.get($("method").value).style });
  const svg = shape("svg", { id: "trajectory", viewBox: `0 0 ${sides.join(" ")}` }, ...lines, marker);
  const note = element("span");
  const figure = element("figure", {}, element("div", { className: "picture" }, svg), element("figcaption", {}, element("span", {}, "Trajectory"), note));
  const update = ({ shot }) => {
    const point = reel.scene.paths[$("method").value]?.find(([pair]) => pair === shot.pair);
    const [x, y] = point ? place(point) : [-99, -99];
    marker.setAttribute("transform", `translate(${x} ${y})`);
    note.textContent = !point ? "no pose" : "truth" in reel.scene.paths ? "on the true path" : "any scale";
  };
  return { figure, update };
}

function draw() {
  const now = instant($("time").valueAsNumber);
  for (const { update } of panels) update(now);
  const canvas = $("wipe").firstElementChild;
  paint(canvas, picture(now, $("left").value));
  paint(canvas, picture(now, $("right").value), $("divider").valueAsNumber);
  $("wipe").style.setProperty("--at", $("divider").value);
  $("clock").value = `pair ${now.shot.pair} · frame ${now.frame + 1} · ${now.shot.times_ms[now.frame].toFixed(1)} ms`;
  $("zoom").textContent = `Zoom ${view.zoom}×`;
}

// Controls

function lookAt({ offsetX, offsetY, target }) {
  const { left, top, size } = crop();
  view.x = left + (offsetX / target.clientWidth) * size;
  view.y = top + (offsetY / target.clientHeight) * size;
  draw();
}

function play(playing) {
  clearInterval(timer);
  timer = playing ? setInterval(advance, FRAME_MS) : null;
  $("play").textContent = playing ? "Pause" : "Play";
}

function advance() {
  $("time").value = ($("time").valueAsNumber + 1) % (reel.shots.length * reel.frames);
  draw();
}

function thumbnail({ scene, shots }, rank) {
  const shot = data.shots[shots[0]];
  const [frames, figures] = [shot.pictures[data.methods[0]], shot.figures[data.methods[0]]];
  const figure = "psnr" in figures ? `${figures.psnr.toFixed(1)} dB` : `error ${figures.reblur_error.toFixed(1)}`;
  const { name } = data.scenes[scene];
  return element(
    "button",
    { type: "button", title: name, onclick: () => choose(data.clips.length + rank) },
    element("img", { src: frames[frames.length >> 1], alt: "" }),
    element("span", {}, `Pair ${shot.pair} · ${figure}`),
    element("span", { hidden: data.scenes.length < 2 }, name),
  );
}

const reelNames = [
  ...data.clips.map(({ scene }) => (data.scenes.length > 1 ? data.scenes[scene].name : "Clip")),
  ...data.worst.map(({ shots }, rank) => `Worst ${rank + 1}: pair ${data.shots[shots[0]].pair}`),
];
offer($("reel"), reelNames.map((name, number) => [number, name]));
offer($("method"), data.methods.map((name) => [name, name]));
$("worst").replaceChildren(...data.worst.map(thumbnail));
await choose(0);

$("reel").onchange = () => choose(Number($("reel").value));
$("method").onchange = () => {
  $("right").value = $("method").value;
  build();
};
$("play").onclick = () => play(!timer);
$("time").oninput = () => {
  play(false);
  draw();
};
$("zoom").onclick = () => {
  view.zoom = ZOOMS[(ZOOMS.indexOf(view.zoom) + 1) % ZOOMS.length];
  draw();
};
for (const id of ["left", "right", "divider"]) $(id).oninput = draw;
play(!matchMedia("(prefers-reduced-motion: reduce)").matches);
