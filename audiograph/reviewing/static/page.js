// What all screens share: requests, building elements, and what a tab remembers across a reload.

export const $ = (id) => document.getElementById(id);

/** Children are added as nodes or as text, never as markup. */
export function element(tag, properties = {}, ...children) {
  const { style, ...rest } = properties;
  const made = Object.assign(document.createElement(tag), rest);
  Object.assign(made.style, style);
  made.append(...children);
  return made;
}

async function answer(address, options) {
  let response;
  try {
    response = await fetch(address, options);
  } catch {
    throw new Error("audiograph review is no longer running; start it again and open its new link");
  }
  const isJson = response.headers.get("Content-Type") === "application/json";
  const content = isJson ? await response.json() : { error: await response.text() };
  if (!response.ok) throw Object.assign(new Error(content.error), { status: response.status });
  if (content.totals) showTotals(content.totals);
  return content;
}

export const get = (name, values = {}) => answer(`api/${name}?${new URLSearchParams(values)}`);
export const post = (name, values) =>
  answer(`api/${name}`, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(values) });

function showTotals({ detections, reviewed, added }) {
  $("totals").textContent = `${count(reviewed)} of ${count(detections)} reviewed` + (added ? `, ${count(added)} added` : "");
  Object.assign($("progress"), { max: detections || 1, value: reviewed });
}

export function showError(error) {
  $("error").textContent = error ? error.message : "";
}

/** For requests that nobody waits for, which must not hide that a decision was not saved. */
export const showSideError = (error) => $("error").textContent || showError(error);

const STORAGE = location.pathname;
export const memory = {
  screen: "overview",
  filters: {},
  queue: null, // the filters under review, and the row that was reached
  detour: null, // claims outside that queue: the hits of a search, or a recording's start
  undo: [],
  autoplay: true,
  target: "0.9",
  ...JSON.parse(sessionStorage.getItem(STORAGE)),
};
export const remember = () => sessionStorage.setItem(STORAGE, JSON.stringify(memory));

export function showScreen(name) {
  const changed = $(name).hidden;
  for (const section of document.querySelectorAll("main > section")) {
    section.hidden = section.id !== name;
    $(`to-${section.id}`).ariaCurrent = section.hidden ? null : "page";
  }
  memory.screen = name;
  remember();
  if (!changed) return;
  document.dispatchEvent(new Event("screen"));
  $(name).querySelector("h1").focus({ preventScroll: true });
  scrollTo(0, 0);
}

export const count = (number) => number.toLocaleString("en");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** 75.25 becomes 1:15.3. */
export function clock(seconds, digits = 1) {
  const total = Number(seconds.toFixed(digits));
  const [hours, minutes] = [Math.floor(total / 3600), Math.floor(total / 60) % 60];
  const rest = (total % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return `${hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes}:${rest}`;
}
