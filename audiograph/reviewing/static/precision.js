// Precision by class and confidence, the thresholds that it suggests, and the command to retrain.
import { $, count, element, get, memory, percent, showError, showScreen } from "./page.js";

export async function showPrecision(news = "") {
  const { classes, fewest, present, thresholds, retrain, keeps_classes } = await get("precision", { target: memory.target });
  const none = element("p", { className: "note" }, "Figures appear here once you have decided on some detections.");
  $("done").textContent = news;
  $("cards").replaceChildren(...(classes.length ? classes.map((each) => card(each, fewest)) : [none]));
  $("use-thresholds").hidden = !thresholds;
  $("thresholds").textContent = thresholds;
  $("retrain").textContent = retrain;
  const learns = `The new model knows only the classes that you confirmed (${present.join(", ") || "none yet"}), and needs two or more; background counts. Start review with examples=DIR to add labelled sounds. `;
  $("retrain-note").textContent = `${keeps_classes ? "" : learns}Training ends by naming the new model; give that to predict or review as checkpoint.`;
  showScreen("precision");
}

const interval = ({ right, reviewed, low, high }) => `${percent(right / reviewed)} (${Math.round(100 * low)}–${percent(high)})`;

function card(figures, fewest) {
  const { label, right, reviewed, count: total, bands, threshold, kept } = figures;
  let advice = `Suggested threshold ${threshold?.toFixed(2)}, which keeps ${count(kept ?? 0)} of ${count(total)}.`;
  if (threshold === null) {
    advice = reviewed < fewest ? `Review ${fewest - reviewed} more for a threshold.` : `No confidence reviewed so far reaches ${percent(memory.target)}.`;
  }
  const headings = ["Confidence", "Found", "Right", "Precision, 95% interval"].map((text) => element("th", {}, text));
  return element("article", {},
    element("h2", {}, label),
    element("p", {}, `${count(right)} of ${count(reviewed)} right: ${interval(figures)}. `, element(threshold === null ? "span" : "strong", {}, advice)),
    element("table", { hidden: !bands.length }, element("tr", {}, ...headings), ...bands.map(bandRow)));
}

function bandRow(band) {
  const { from, to, count: total, right, reviewed, low, high } = band;
  const bar = element("div", { className: "interval", role: "img", ariaLabel: interval(band), title: interval(band) },
    element("div", { className: "range", style: { left: percent(low), width: percent(high - low) } }),
    element("div", { className: "point", style: { left: percent(right / reviewed) } }));
  const cells = reviewed ? [`${right} of ${reviewed}`, bar] : ["", ""];
  return element("tr", {}, ...[`${from.toFixed(1)}–${to.toFixed(1)}`, count(total), ...cells].map((cell) => element("td", {}, cell)));
}

$("target").value = memory.target;
$("target").onchange = () => {
  memory.target = $("target").value;
  showPrecision().catch(showError);
};
for (const button of document.querySelectorAll(".command button")) {
  button.onclick = () => navigator.clipboard.writeText(button.previousSibling.textContent).then(() => (button.textContent = "Copied"), showError);
  button.onblur = () => (button.textContent = "Copy");
}
