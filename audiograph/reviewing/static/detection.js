// One claim at a time: showing it, deciding on it, and moving on.
import { excerptOf, viewOf } from "./excerpts.js";
import { $, clock, count, element, get, memory, percent, post, remember, showError, showScreen, showSideError } from "./page.js";
import { pickClass } from "./picker.js";
import { showPrecision } from "./precision.js";
import { queue } from "./queue.js";
import { Stage } from "./stage.js";

const AHEAD = 3, UNDO_STEPS = 100;
const LEAD_IN = 0.3, NUDGE = 0.1; // seconds
const SETTLE_MS = 80; // the model is not asked about what is only flicked past
const LANES = "Upper lane: other events here. Lower lane: the groups that pooling made.";

let item = null, view = null, candidates = [], drawing = false, busy = false, searching = false;
const stage = new Stage(() => !busy && beginDrawing());

const say = (text) => ($("status").textContent = text);
const stretchOf = ({ file, start, end }) => ({ file, start, end });
const isBrowsing = () => Boolean(memory.detour?.browsing);

/** Keys are ignored until the work is done, so that none can decide on something that is not yet shown. */
async function exclusively(work) {
  if (busy) return;
  $("detection").ariaBusy = busy = true;
  showError(null);
  try {
    await work();
  } catch (error) {
    showError(error);
  } finally {
    $("detection").ariaBusy = busy = false;
  }
}

export const begin = (filters, row) => exclusively(async () => {
  memory.detour = null;
  await queue.load(filters, row);
  say("");
  await (queue.length ? showAt(queue.position) : showPrecision("Nothing is left to review with these filters."));
});

export const resume = () => !memory.queue ? begin(memory.filters) : exclusively(async () => {
  await queue.load(memory.queue.filters, memory.queue.row);
  say("");
  await (queue.length ? showAt(queue.position) : finish());
});

/** A recording from its start, with no claim, for drawing in. */
export const browse = (file) => exclusively(async () => {
  await queue.load(memory.filters);
  memory.detour = { entries: [{ claim: { file, start: 0, end: 6, label: "" } }], position: 0, browsing: true };
  say("Drag over a sound, or press D as you hear it. Esc leaves this recording.");
  await showAt(0);
});

async function showAt(position, next = null) {
  next ??= await queue.item(position);
  const nextView = viewOf(next.claim), loaded = await load(nextView);
  queue.moveTo(position);
  [item, drawing, candidates] = [next, false, []];
  showScreen("detection");
  showView(nextView, loaded, next.decision ?? next.claim);
  showHeading();
  $("candidates").replaceChildren();
  if (memory.autoplay && navigator.userActivation?.hasBeenActive !== false) {
    stage.play(stage.span.start - LEAD_IN, isBrowsing() ? Infinity : stage.span.end + LEAD_IN);
  }
  prefetch(next).catch(() => {}); // what cannot be read is named when its turn comes
}

async function load(stretch) {
  try {
    return { excerpt: await excerptOf(stretch) };
  } catch (error) {
    if (error.status !== 422) throw error;
    return { excerpt: null, problem: error.message };
  }
}

function showView(shown, { excerpt, problem }, span) {
  view = shown;
  stage.show(excerpt, problem);
  stage.setSpan(span);
  $("lanes-note").textContent = LANES + (excerpt?.slowdown > 1 ? ` Played ${excerpt.slowdown} times slower.` : "");
  if (!excerpt) return;
  const whileShown = (show) => (answer) => view === shown && show(answer);
  const others = ({ items }) => stage.showNeighbours(items.filter((other) => other.row !== item.row));
  get("neighbours", shown).then(whileShown(others), showSideError);
  setTimeout(whileShown(async () => {
    const inView = !isBrowsing() && span.start < excerpt.end && span.end > excerpt.start;
    const stretch = stretchOf(inView ? { ...shown, start: Math.max(span.start, excerpt.start), end: span.end } : shown);
    const explain = whileShown((error) => ($("lanes-note").textContent = `No groups: ${error.message}`));
    if (inView) await get("candidates", stretch).then(whileShown(showCandidates), showSideError);
    if (view === shown) get("groups", stretch).then(whileShown(({ groups }) => stage.showGroups(groups)), explain);
  }), SETTLE_MS);
}

function showHeading() {
  const { claim, confidence, similarity, decision, state } = item, bare = isBrowsing() && !drawing;
  const score = similarity !== undefined ? `similarity ${similarity.toFixed(2)}` : confidence?.toFixed(2);
  const states = { open: "", right: "right", wrong: "wrong", changed: `changed to ${decision?.label}` };
  $("label").textContent = drawing ? "Missed event" : bare ? "Listening" : claim.label;
  $("score").textContent = drawing ? "" : (score ?? "");
  Object.assign($("state"), { textContent: drawing ? "" : states[state], className: `badge ${state}` });
  $("position").textContent = isBrowsing() ? "" : `${memory.detour ? "hit " : ""}${count(queue.position + 1)} of ${count(queue.length)}`;
  $("file").textContent = claim.file;
  $("yes").textContent = drawing ? `Add ${claim.label}` : "Right";
  $("no").textContent = drawing ? "Discard" : "Wrong";
  $("stage").className = drawing ? "drawing" : bare ? "bare" : "";
  $("times").hidden = bare;
  for (const button of document.querySelectorAll("[data-key]")) button.disabled = !isPossible(button.dataset.key);
  $("leave").hidden = !memory.detour || isBrowsing() || drawing;
  $("autoplay").ariaPressed = memory.autoplay;
}

function isPossible(key) {
  if (key === "u") return memory.undo.length > 0;
  if (key === "x") return !drawing && item.decision !== null;
  if (isBrowsing() && !drawing && "yncmeqwop12345".includes(key)) return false;
  return stage.excerpt !== null || !"yncmed ,.12345".includes(key);
}

function showCandidates(answer) {
  candidates = answer.candidates.map(({ label }) => label);
  const buttons = answer.candidates.map(({ label, confidence }, index) => {
    const parts = [element("kbd", {}, index + 1), ` ${label} `, element("span", { className: "note" }, confidence.toFixed(2))];
    return element("button", { onclick: () => press(String(index + 1)) }, ...parts);
  });
  $("candidates").replaceChildren(...(buttons.length ? buttons : [element("span", { className: "note" }, "Only silence.")]));
}

async function prefetch(from) {
  for (let step = 1; step <= AHEAD && item === from && queue.position + step < queue.length; step++) {
    await load(viewOf((await queue.item(queue.position + step)).claim));
  }
}

async function advance(passDecided) {
  for (let position = queue.position + 1; position < queue.length; position++) {
    const next = await queue.item(position);
    if (!(passDecided && next.decision)) return showAt(position, next);
  }
  return finish();
}

async function finish() {
  if (memory.detour && memory.queue.row !== undefined) {
    memory.detour = null;
    say("Back at the detections.");
    return showAt(queue.position);
  }
  memory.queue = memory.detour = null;
  return showPrecision("That was the last one of this selection. U takes back the last decision.");
}

/** Resolves once the decision is on disk. */
async function save(claim, decision, seen) {
  try {
    return await post("decide", { ...claim, decision, seen });
  } catch (error) {
    if (error.status === 409 && !drawing && memory.screen === "detection") await showAt(queue.position);
    throw new Error(`Not saved: ${error.message}`);
  }
}

async function decide(decision) {
  const claim = drawing ? { ...item.claim, ...stage.span, label: decision.label } : item.claim;
  const before = drawing ? null : item.decision, saved = await save(claim, decision, before);
  const place = { row: item.row, detour: memory.detour && { ...memory.detour } };
  memory.undo = [...memory.undo.slice(1 - UNDO_STEPS), { claim: saved.claim, before, after: saved.decision, ...place }];
  remember();
  const outcome = drawing ? "added" : { open: "cleared", changed: `changed to ${saved.decision?.label}` }[saved.state];
  say(`Saved: ${saved.claim.label} at ${clock(claim.start)}, ${outcome ?? saved.state}.`);
  if (drawing) return endDrawing();
  return decision ? advance(queue.wantsOpen) : showAt(queue.position);
}

const accept = (label) => decide({ verdict: "present", ...stage.span, label });

async function acceptOther() {
  const recent = memory.undo.map(({ after }) => after?.label).filter(Boolean).reverse();
  const classes = get("about").then((about) => [...new Set([...candidates, ...recent, ...about.classes])]);
  const label = await pickClass(classes);
  if (label) await accept(label);
}

async function takeBack() {
  const { claim, before, after, row, detour } = memory.undo.at(-1);
  const drop = () => (memory.undo.pop(), remember());
  await post("decide", { ...claim, decision: before, seen: after }).then(drop, (error) => {
    if (error.status === 409) drop();
    throw new Error(`Not undone: ${error.message}`);
  });
  if (!memory.queue) await queue.load(memory.filters, row ?? -1);
  queue.revisit(row, detour);
  say(`Undone: ${claim.label} at ${clock(claim.start)}.`);
  await showAt(queue.position);
}

export const undo = () => memory.undo.length && exclusively(takeBack);

function beginDrawing() {
  drawing = true;
  showHeading();
  say("Move the edges with Q, W, O and P, or drag them. Then add the event, or choose its class.");
  return true;
}

function drawAtPlayhead() {
  stage.player.stop();
  const { start, end } = stage.excerpt, first = Math.max(Math.min(stage.player.time - 0.5, end - 1), start);
  beginDrawing();
  stage.setSpan({ start: Math.round(first * 100) / 100, end });
  stage.moveEdge("end", first + 1);
}

async function endDrawing() {
  drawing = false;
  stage.setSpan(item.decision ?? item.claim);
  showHeading();
  stage.showNeighbours((await get("neighbours", view)).items.filter((other) => other.row !== item.row));
}

async function pan(direction) {
  const length = view.end - view.start, start = Math.max(view.start + direction * 0.75 * length, 0);
  if (start === view.start) return say("This is the start of the recording.");
  if (direction > 0 && stage.excerpt.end < view.end - 0.01) return say("This is the end of the recording.");
  const next = { ...view, start, end: start + length };
  showView(next, { excerpt: await excerptOf(next) }, stage.span);
  if (memory.autoplay) stage.play(start);
}

/** Reviewing goes on meanwhile, as the first search has to embed every recording. */
async function moreLikeThis() {
  const from = item, query = { ...item.claim, ...stage.span, label: item.decision?.label ?? item.claim.label };
  query.label ||= await pickClass(get("about").then(({ classes }) => classes));
  if (!query.label || searching) return;
  searching = true;
  say("Searching…");
  const report = ({ share }) => searching && share < 1 && say(`Searching: ${percent(share)} of the recordings are embedded…`);
  const timer = setInterval(() => get("search_progress").then(report, showSideError), 1000);
  try {
    const { hits, skipped } = await post("search", query);
    const note = skipped.length ? ` ${skipped.length} could not be read, such as ${skipped[0]}.` : "";
    if (!hits.length) return say(`Nothing like it is left to review.${note}`);
    if (item !== from || busy || memory.screen !== "detection") return say("The recordings are embedded; search again.");
    await exclusively(async () => {
      memory.detour = { entries: hits, position: 0 };
      await showAt(0);
      say(`${hits.length} stretches like that one. Is each ${query.label}? Esc returns to the detections.${note}`);
    });
  } finally {
    searching = false;
    clearInterval(timer);
  }
}

const discard = () => (say("Discarded."), endDrawing());
const nudge = (edge, steps) => (shift) => stage.moveEdge(edge, stage.span[edge] + steps * (shift ? 1 : NUDGE));
const atOnce = {
  " ": () => stage.toggle(),
  e: () => stage.play(stage.span.start, stage.span.end),
  q: nudge("start", -1), w: nudge("start", 1), o: nudge("end", -1), p: nudge("end", 1),
  d: drawAtPlayhead,
  m: () => moreLikeThis().catch((error) => (say(""), showError(error))),
  a: () => ((memory.autoplay = !memory.autoplay), remember(), showHeading()),
};
const inTurn = {
  y: () => (item.claim.label ? accept(item.claim.label) : acceptOther()),
  n: () => (drawing ? discard() : decide({ verdict: "absent", ...stage.span, label: item.claim.label })),
  c: acceptOther,
  x: () => decide(null),
  u: takeBack,
  s: () => advance(false),
  ArrowRight: () => advance(false),
  ArrowLeft: () => queue.position > 0 && showAt(queue.position - 1),
  ",": () => pan(-1),
  ".": () => pan(1),
  ...Object.fromEntries([1, 2, 3, 4, 5].map((rank) => [rank, () => candidates[rank - 1] && accept(candidates[rank - 1])])),
};
const MAY_REPEAT = new Set(["q", "w", "o", "p", "ArrowLeft", "ArrowRight", ",", "."]);

/** Returns whether the key belongs to this screen. */
export function press(key, { shiftKey, repeat, target } = {}) {
  if (key === "Escape") {
    if (!drawing && (!memory.detour || isBrowsing())) return false;
    exclusively(drawing ? discard : finish);
    return true;
  }
  if (target?.matches(".edge") && /^Arrow(Left|Right)$/.test(key)) key = { start: "qw", end: "op" }[target.id][+(key === "ArrowRight")];
  if (!(key in atOnce || key in inTurn)) return false;
  if (busy || !isPossible(key) || (repeat && !MAY_REPEAT.has(key))) return true;
  if (key in atOnce) atOnce[key](shiftKey);
  else exclusively(inTurn[key]);
  return true;
}

for (const button of document.querySelectorAll("[data-key]")) {
  button.onclick = (event) => {
    if (event.detail) $("label").focus({ preventScroll: true }); // or Enter would repeat the click
    press(button.dataset.key);
  };
}
document.addEventListener("screen", () => stage.player.stop());
