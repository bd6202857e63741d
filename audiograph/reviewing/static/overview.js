// Counts by class and over time, the filters, and the detections that pass them.
import { begin, browse } from "./detection.js";
import { $, clock, count, element, get, memory, remember, showError, showScreen } from "./page.js";

const SVG = "http://www.w3.org/2000/svg";
const AXES = {
  clock: "Clock time, from the file names.",
  file: "Time into the recording.",
  files: "The recordings end to end, in name order.",
};
const form = $("filters");
let page = 0, latest = 0;

export async function showOverview() {
  await refresh();
  showScreen("overview");
}

async function refresh() {
  const request = ++latest, shown = await get("overview", { ...memory.filters, page });
  if (request !== latest) return;
  page = shown.page;
  $("count").textContent = `Review ${count(shown.count)}`;
  showClasses(shown.classes);
  for (const end of ["first", "last"]) Object.assign($(`axis-${end}`), { textContent: shown.axis[end], title: shown.axis[end] });
  $("axis").hidden = $("axis-kind").hidden = !shown.classes.length;
  $("axis-kind").textContent = `${AXES[shown.axis.kind]} Each row has its own scale.`;
  const none = element("p", { className: "note" }, shown.totals.detections ? "None passes the filters." : "Nothing was detected.");
  $("items").replaceChildren(...(shown.count ? shown.items.map(itemRow) : [none]));
  $("pages").hidden = shown.pages === 1;
  $("page").textContent = `${count(page + 1)} of ${count(shown.pages)}`;
  $("recordings").hidden = !shown.recordings.length || (!memory.filters.file && shown.totals.detections > 0);
  const recordings = shown.recordings.map((file) => element("button", { onclick: () => browse(file) }, file));
  $("recordings").lastElementChild.replaceChildren(...recordings);
}

function showClasses(classes) {
  const { label: choice } = form.elements, chosen = memory.filters.label ?? "";
  const names = classes.map(({ label }) => label).sort();
  if (names.length + 1 !== choice.length) choice.replaceChildren(new Option("All", ""), ...names.map((name) => new Option(name, name)));
  choice.value = chosen;
  const found = classes.filter((each) => each.count);
  const sum = (part) => found.reduce((total, each) => total + part(each), 0);
  const all = found.length > 1 ? [{
    label: "", count: sum((each) => each.count), reviewed: sum((each) => each.reviewed),
    over_time: found[0].over_time.map((_, bin) => sum((each) => each.over_time[bin])),
  }] : [];
  const focused = [...$("classes").children].indexOf(document.activeElement);
  $("classes").replaceChildren(...[...all, ...found].map((each) => classRow(each, chosen)));
  $("classes").children[focused]?.focus();
}

function classRow({ label, count: total, reviewed, over_time: counts }, chosen) {
  const choose = () => {
    form.elements.label.value = label === chosen ? "" : label;
    filtersChanged();
  };
  const title = `${count(reviewed)} of ${count(total)} reviewed`;
  return element("button", { className: "row", ariaPressed: label === chosen, onclick: choose, title },
    element("span", { title: label }, label || "All classes"),
    element("span", { className: "number" }, element("span", { className: "note" }, reviewed ? `${count(reviewed)} / ` : ""), count(total)),
    bars(counts));
}

function bars(counts) {
  const [chart, path] = ["svg", "path"].map((tag) => document.createElementNS(SVG, tag)), most = Math.max(...counts);
  chart.setAttribute("viewBox", `0 0 ${counts.length} 1`);
  chart.setAttribute("preserveAspectRatio", "none");
  path.setAttribute("d", counts.map((value, bin) => (value ? `M${bin} 1h.8v${-Math.max(value / most, 0.06)}h-.8z` : "")).join(""));
  chart.append(path);
  return chart;
}

function itemRow({ claim, row, confidence, decision, state, detected }) {
  const label = state === "changed" ? `${claim.label} → ${decision.label}` : claim.label;
  return element("button", { className: `row ${state}`, onclick: () => begin(memory.filters, row) },
    element("span", { title: label }, label),
    element("span", {}, confidence?.toFixed(2) ?? ""),
    element("span", { className: "note", title: claim.file }, claim.file),
    element("span", { className: "number" }, clock(claim.start)),
    element("span", {}, state === "open" ? "" : state === "right" && !detected ? "added" : state));
}

function filtersChanged() {
  if (!form.checkValidity()) return;
  memory.filters = Object.fromEntries([...new FormData(form)].filter(([, value]) => value !== ""));
  memory.queue = memory.detour = null;
  remember();
  turnTo(0);
}

function turnTo(number) {
  page = Math.max(number, 0);
  refresh().catch(showError);
}

for (const [name, value] of Object.entries(memory.filters)) form.elements[name].value = value;
form.oninput = filtersChanged;
form.onsubmit = (event) => {
  event.preventDefault();
  begin(memory.filters);
};
$("earlier").onclick = () => turnTo(page - 1);
$("later").onclick = () => turnTo(page + 1);
