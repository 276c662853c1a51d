// Every panel shows one instant of one reel: a clip, a recording's stills, or a worst pair.
// A link such as #recording=1&pair=12&frame=5 names an instant.

const PAIR_MS = 700; // whatever its number of frames, so that few frames do not strobe
const ZOOMS = [1, 2, 4];
const PAN_STEP = 0.25; // of the view
const MAX_IN_A_ROW = 5;

const calm = matchMedia("(prefers-reduced-motion: reduce)").matches;
for (const each of data.reels) {
  each.instants = each.savedPairs.flatMap((saved) => saved.frames.map((frame, index) => ({ saved, frame, index })));
}
let reel = null;
let wanted = null; // the reel that was last asked for, whose images may still be loading
let panels = [];
let timer = null;

function offer(select, options, chosen) {
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  select.value = options.some(([value]) => value === chosen) ? chosen : options[0][0];
  select.hidden = options.length < 2;
}

// Choosing what to show

async function choose(next, position = 0) {
  wanted = next;
  const numbers = next.savedPairs.flatMap((saved) => [...Object.values(saved.pictures).flat(), ...Object.values(saved.maps)]);
  await Promise.all(numbers.map(load));
  if (wanted !== next) return;
  reel = next;
  $("reel").value = data.reels.indexOf(reel);
  $("missing").hidden = true;
  $("pair").placeholder = `0 to ${data.recordings[reel.recording].pairs - 1}`;
  $("time").max = reel.instants.length - 1;
  $("time").value = position;
  build();
  if (timer) play(true);
}

function build() {
  const method = $("method").value;
  const has = (name) => reel.savedPairs.some((saved) => name in saved.pictures);
  const shown = ["blurred", "rs", method, "truth"].filter(has);
  const options = data.sources.filter(({ name }) => has(name)).map(({ name, short }) => [name, short]);
  offer($("left"), options, $("left").value);
  offer($("right"), options, $("right").value || method);

  const pictures = shown.map(sourcePanel);
  const extras = Object.keys(MAPS).filter((name) => reel.savedPairs.some((saved) => name in saved.maps)).map(mapPanel);
  const { paths } = data.recordings[reel.recording];
  const { width, height } = picture(reel.instants[0], "blurred");
  if (Object.keys(paths).length) extras.push(pathPanel(paths, method, height / width));
  // A lone map joins the pictures if they leave room. Perception's results get a row of their own.
  const rows = pictures.length + extras.length <= MAX_IN_A_ROW ? [[...pictures, ...extras], []] : [pictures, extras];
  $("viewer").style.setProperty("--panels", Math.max(...rows.map((row) => row.length)));
  $("panels").replaceChildren(...rows[0].map(({ figure }) => figure));
  $("maps").replaceChildren(...rows[1].map(({ figure }) => figure));
  const profiles = reel.savedPairs[0].frames.length > 1 ? shown.map((name) => profilePanel(name, reel.savedPairs)) : [];
  $("profiles").replaceChildren(...profiles.map(({ figure }) => figure));
  $("through-time").hidden = !profiles.length;
  $("trouble").hidden = !reel.savedPairs.some((saved) => method in saved.troubles);
  panels = [...rows.flat(), ...profiles];
  draw();
}

function draw() {
  const now = current();
  for (const { update } of panels) update(now);
  const canvas = $("wipe").firstElementChild;
  paint(canvas, now, picture(now, $("left").value));
  paint(canvas, now, picture(now, $("right").value), $("divider").valueAsNumber);
  $("wipe").style.setProperty("--at", $("divider").value);
  const frame = data.frames > 1 ? ` · frame ${now.frame + 1} of ${data.frames} · ${now.saved.times_ms[now.index].toFixed(1)} ms` : "";
  $("clock").textContent = $("time").ariaValueText = `pair ${now.saved.pair}${frame}`;
  $("clock").href = linkTo(reel, now, $("method").value);
  $("trouble").textContent = `Pair ${now.saved.pair}: ${now.saved.troubles[$("method").value] ?? "explained"}`;
  $("trouble").classList.toggle("good", !($("method").value in now.saved.troubles));
  $("zoom").textContent = `Zoom ${view.zoom}×`;
  $("pan").hidden = view.zoom === 1;
}

function current() {
  return reel.instants[$("time").valueAsNumber];
}

// Links

// Whoever follows a link keeps what it leaves out.
function linkTo({ recording }, at, method) {
  const fields = {
    ...(data.recordings.length > 1 && { recording: recording + 1 }),
    ...(at && { pair: at.saved.pair, frame: at.frame + 1 }),
    ...(data.methods.length > 1 && method && { method }),
  };
  return `#${new URLSearchParams(fields)}`;
}

// Keep the address true to the view. While that plays, there is no instant to name.
function remember() {
  const link = linkTo(reel, !timer && current(), $("method").value);
  history.replaceState(null, "", link === "#" ? "#viewer" : link);
}

function namesAnInstant(hash) {
  return /^#(recording|pair|frame|method)=/.test(hash);
}

// Show the instant that a link names, or else the nearest one that has pictures, and say so.
async function follow(hash) {
  const fields = new URLSearchParams(hash.slice(1));
  const number = (name, otherwise) => (/^\d+$/.test(fields.get(name)) ? Number(fields.get(name)) : otherwise);
  const recording = number("recording", reel.recording + 1) - 1;
  const pair = number("pair", current().saved.pair);
  const frame = number("frame", middleFrame + 1) - 1;
  // Any pair will do for a link that names only a frame.
  const [pairWeight, frameWeight] = fields.has("pair") ? [1e3, 1] : [1, 1e6];
  const candidates = data.reels.flatMap((each) =>
    each.instants.map((at, position) => {
      const distance = 1e12 * (each.recording !== recording) + pairWeight * Math.abs(at.saved.pair - pair) + frameWeight * Math.abs(at.frame - frame);
      return { each, position, distance: distance + (each.kind === "stills") / 2 };
    }),
  );
  const nearest = candidates.reduce((best, other) => (other.distance < best.distance ? other : best));
  if (data.methods.includes(fields.get("method"))) $("right").value = $("method").value = fields.get("method");
  play(false);
  await choose(nearest.each, nearest.position);
  const why = whyNotShown(recording, fields.has("pair") ? pair : null, fields.has("frame") ? frame : null);
  Object.assign($("missing"), { textContent: why, hidden: !why });
  remember();
  $("viewer").scrollIntoView();
}

// Why the viewer is not at what was asked for, and where it is instead. Empty if it is there.
function whyNotShown(recording, pair, frame) {
  const [asked, now] = [data.recordings[recording], current()];
  if (reel.recording !== recording) {
    const why = asked ? `This page has no pictures of ${asked.name}.` : `There is no recording ${recording + 1}.`;
    return `${why} This is ${data.recordings[reel.recording].name}.`;
  }
  const rerun = data.of_evaluate ? ` To get them, evaluate this recording with --show ${pair ?? now.saved.pair}.` : "";
  if (pair !== null && pair !== now.saved.pair) {
    const instead = `This is pair ${now.saved.pair}, the nearest with pictures.`;
    if (pair >= asked.pairs) return `There is no pair ${pair}: they run from 0 to ${asked.pairs - 1}. ${instead}`;
    if (pair % asked.every) return `Pair ${pair} was not scored, as the run had --every ${asked.every}. ${instead}`;
    return `Pair ${pair} is in the figures, but the page had no room for its pictures. ${instead}${rerun}`;
  }
  if (frame === null || frame === now.frame) return "";
  const instead = `This is frame ${now.frame + 1}.`;
  if (frame < 0 || frame >= data.frames) return `There is no frame ${frame + 1}: they run from 1 to ${data.frames}. ${instead}`;
  return `The page had no room for the other frames of pair ${now.saved.pair}. ${instead}${rerun}`;
}

// A link leads to the viewer, so the keyboard goes along.
async function arrive(hash) {
  if (!namesAnInstant(hash)) return;
  await follow(hash);
  $("time").focus({ preventScroll: true });
}

// Controls

function play(playing) {
  clearInterval(timer);
  timer = playing ? setInterval(() => advance(1), PAIR_MS / reel.savedPairs[0].frames.length) : null;
  $("play").textContent = playing ? "Pause" : "Play";
}

function advance(frames) {
  $("missing").hidden = true;
  $("time").value = ($("time").valueAsNumber + frames + reel.instants.length) % reel.instants.length;
  draw();
}

function step(frames) {
  play(false);
  advance(frames);
}

function lookAt({ offsetX, offsetY, target }) {
  if (target.tagName !== "CANVAS") return;
  const { left, top, size } = crop();
  view.x = left + (offsetX / target.clientWidth) * size;
  view.y = top + (offsetY / target.clientHeight) * size;
  view.zoom = Math.max(view.zoom, ZOOMS[1]);
  draw();
}

function pan({ x, y }) {
  const { left, top, size } = crop();
  const within = (centre) => Math.min(Math.max(centre, size / 2), 1 - size / 2);
  view.x = within(left + size * (0.5 + PAN_STEP * x));
  view.y = within(top + size * (0.5 + PAN_STEP * y));
  draw();
}

function thumbnail(worst) {
  const at = worst.instants[middleFrame];
  const { name } = data.recordings[worst.recording];
  const [fellBack, hasTruth, error] = at.saved.badness;
  const why = fellBack ? "not explained" : hasTruth ? `${(-error).toFixed(1)} dB` : `re-blur error ${error.toFixed(1)}`;
  return element(
    "a",
    { className: "card", href: linkTo(worst, at), title: name },
    element("img", { src: data.images[at.saved.pictures[data.methods[0]][at.index]], alt: "" }),
    element("span", {}, `Pair ${at.saved.pair} · ${why}`),
    element("span", { hidden: data.methods.length < 2 }, data.methods[0]),
    element("span", { hidden: data.recordings.length < 2 }, name),
  );
}

function reelName({ kind, recording, savedPairs }) {
  const [first, last] = [savedPairs[0].pair, savedPairs.at(-1).pair];
  const pairs = first === last ? `pair ${first}` : `pairs ${first} to ${last}`;
  const what = { clip: `Every frame of ${pairs}`, stills: `Stills of ${pairs}`, worst: `Among the worst: ${pairs}` }[kind];
  return data.recordings.length > 1 ? `${data.recordings[recording].name}: ${what}` : what;
}

offer($("reel"), data.reels.map((each, number) => [number, reelName(each)]));
offer($("method"), data.methods.map((name) => [name, name]));
$("worst").replaceChildren(...data.reels.filter(({ kind }) => kind === "worst").map(thumbnail));
await choose(data.reels[0]);

$("reel").onchange = () => choose(data.reels[$("reel").value]).then(remember);
$("method").onchange = () => {
  $("right").value = $("method").value;
  build();
  remember();
};
$("play").onclick = () => play(!timer);
$("back").onclick = () => step(-1);
$("forward").onclick = () => step(1);
$("time").oninput = () => step(0);
$("time").onchange = remember;
for (const id of ["back", "play", "forward"]) $(id).addEventListener("click", remember);
$("go").onsubmit = (event) => {
  event.preventDefault();
  follow(`#pair=${BigInt($("pair").valueAsNumber)}`);
  $("go").reset();
};
$("zoom").onclick = () => {
  view.zoom = ZOOMS[(ZOOMS.indexOf(view.zoom) + 1) % ZOOMS.length];
  draw();
};
for (const button of $("pan").children) button.onclick = () => pan(button.dataset);
for (const id of ["panels", "maps"]) $(id).onclick = lookAt;
for (const id of ["left", "right", "divider"]) $(id).oninput = draw;
addEventListener("hashchange", () => arrive(location.hash));
// A link to the address that is already in the bar changes no hash.
addEventListener("click", ({ target }) => {
  const hash = target.closest("a")?.getAttribute("href");
  if (hash === location.hash) arrive(hash);
});

if (namesAnInstant(location.hash)) await arrive(location.hash);
else play(!calm && data.frames > 1);
if (!calm) document.querySelector("video")?.play().catch(() => {}); // its controls remain
