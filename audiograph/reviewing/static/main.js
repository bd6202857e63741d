// Moving between the screens, and handing out key presses.
import { begin, press, resume, undo } from "./detection.js";
import { showOverview } from "./overview.js";
import { $, get, memory, showError } from "./page.js";
import { showPrecision } from "./precision.js";

const screens = { overview: showOverview, detection: resume, precision: showPrecision };
const anywhere = {
  Escape: () => open("overview"),
  r: () => open("detection"),
  t: () => open("precision"),
  u: undo,
  "?": () => $("help").showModal(),
};

function open(name) {
  showError(null);
  return screens[name]().catch(showError);
}

function handle(event) {
  const { target } = event, key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (event.altKey || document.querySelector("dialog[open]")) return false;
  const isField = target.matches("input, select");
  if (event.ctrlKey || event.metaKey) return key === "z" && !event.shiftKey && !event.repeat && !isField && (undo(), true);
  if (key === "Enter" && memory.screen === "overview" && !target.matches("button, input")) return (begin(memory.filters), true);
  if ((isField && key !== "Escape") || (target.matches("button") && key === " ")) return false;
  if (memory.screen === "detection" && press(key, event)) return true;
  return key in anywhere && !event.repeat && (anywhere[key](), true);
}

document.onkeydown = (event) => {
  if (handle(event)) event.preventDefault();
};
for (const name of Object.keys(screens)) $(`to-${name}`).onclick = () => open(name);
$("to-help").onclick = anywhere["?"];
for (const button of document.querySelectorAll("dialog .close")) button.onclick = () => button.parentElement.close("");
// Another tab may have decided on some meanwhile.
addEventListener("focus", () => memory.screen === "overview" && showOverview().catch(showError));

get("about").then(({ input, out }) => {
  $("input").textContent = input;
  $("out").textContent = out;
}, showError);
open(memory.screen);
