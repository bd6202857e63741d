// The spectrogram with its axes, the event's span, the playhead and the lanes below.
import { $, clamp, clock, element } from "./page.js";
import { Player } from "./player.js";

const SHORTEST_EVENT = 0.02; // seconds
const DRAG_PIXELS = 6, TICK_PIXELS = 80;
const GROUP_COLOURS = ["#8fd0f5", "#f5c462", "#6fd6b5", "#e6a8cb", "#f3ec82", "#f0a372", "#b7b0f0", "#c4c9cf"];

export class Stage {
  excerpt = null;
  span = { start: 0, end: 0 };
  player = new Player(() => this.#showPlayhead());

  /** `onDraw` is told when a drag begins a new event, and may refuse it. */
  constructor(onDraw) {
    $("stage").onpointerdown = (event) => this.excerpt && event.button === 0 && this.#drag(event, onDraw);
    addEventListener("resize", () => this.excerpt && this.#showAxes());
  }

  show(excerpt, problem = "") {
    this.excerpt = excerpt;
    $("unplayable").textContent = problem;
    for (const id of ["neighbours", "groups", "seconds", "hertz"]) $(id).replaceChildren();
    this.player.stop(excerpt?.start ?? 0);
    if (!excerpt) return;
    const { width, height } = excerpt.image;
    Object.assign($("spectrogram"), { width, height }).getContext("2d").putImageData(excerpt.image, 0, 0);
    this.#showAxes();
  }

  setSpan({ start, end }) {
    this.span = { start, end };
    $("times").textContent = `${clock(start, 2)} to ${clock(end, 2)} (${(end - start).toFixed(2)} s)`;
    if (this.excerpt) Object.assign($("span").style, this.#extent(start, end));
    for (const [edge, time] of Object.entries(this.span)) {
      const view = this.excerpt;
      $(edge).hidden = !view || time < view.start - 0.001 || time > view.end + 0.001;
      if (!view) continue;
      Object.assign($(edge), { ariaValueMin: view.start, ariaValueMax: view.end, ariaValueNow: time, ariaValueText: clock(time, 2) });
      $(edge).style.left = this.#left(time);
    }
  }

  moveEdge(edge, time) {
    if (!this.excerpt) return;
    const { start, end } = this.span;
    time = clamp(Math.round(time * 100) / 100, this.excerpt.start, this.excerpt.end);
    time = edge === "start" ? Math.max(Math.min(time, end - SHORTEST_EVENT), 0) : Math.max(time, start + SHORTEST_EVENT);
    this.setSpan({ start, end, [edge]: time });
  }

  play(from, to = Infinity) {
    if (this.excerpt) this.player.play(this.excerpt, from, to);
  }

  toggle() {
    if (this.player.isPlaying) this.player.stop();
    else this.play(this.player.time > this.excerpt?.end - 0.05 ? 0 : this.player.time);
  }

  showNeighbours(items) {
    const marks = items.map(({ claim, decision, state }) => {
      const { start, end, label } = decision ?? claim;
      return element("span", { className: state, title: `${label}: ${state}`, style: this.#extent(start, end) }, label);
    });
    $("neighbours").replaceChildren(...marks);
  }

  showGroups(groups) {
    const marks = groups.flatMap(({ stretches, label }, index) => {
      const title = `group ${index + 1}: ${label || "nothing known"}`, background = GROUP_COLOURS[index % GROUP_COLOURS.length];
      const longest = stretches.reduce((one, other) => (other[1] - other[0] > one[1] - one[0] ? other : one));
      return stretches.map((stretch) =>
        element("span", { title, style: { ...this.#extent(...stretch), background } }, stretch === longest ? label : ""));
    });
    $("groups").replaceChildren(...marks);
  }

  #share(time) {
    return clamp((time - this.excerpt.start) / (this.excerpt.end - this.excerpt.start), -0.003, 1.003);
  }

  #left(time) {
    return `${100 * this.#share(time)}%`;
  }

  #extent(start, end) {
    return { left: this.#left(start), width: `${100 * (this.#share(end) - this.#share(start))}%` };
  }

  #showPlayhead() {
    if (this.excerpt) $("playhead").style.left = this.#left(this.player.time);
    $("play").textContent = this.player.isPlaying ? "Pause" : "Play";
  }

  #showAxes() {
    const { start, end, ticks } = this.excerpt;
    const hertz = ticks.map(([value, height]) =>
      element("span", { style: { bottom: `${100 * height}%` } }, value < 1000 ? `${value} Hz` : `${value / 1000} kHz`));
    $("hertz").replaceChildren(...hertz);
    const pixelsPerSecond = $("stage").clientWidth / (end - start);
    const step = [1, 2, 5].find((seconds) => seconds * pixelsPerSecond >= TICK_PIXELS) ?? 10, marks = [];
    for (let time = Math.ceil(start / step) * step; (end - time) * pixelsPerSecond > TICK_PIXELS / 2; time += step) {
      marks.push(element("span", { style: { left: this.#left(time) } }, clock(time, 0)));
    }
    $("seconds").replaceChildren(...marks);
  }

  /** On an edge it moves that edge. Elsewhere a drag draws an event, and a click plays from there. */
  #drag(down, onDraw) {
    const stage = $("stage"), box = stage.getBoundingClientRect(), excerpt = this.excerpt;
    const timeAt = ({ clientX }) => excerpt.start + clamp((clientX - box.left) / box.width, 0, 1) * (excerpt.end - excerpt.start);
    const edge = down.target.matches(".edge") ? down.target.id : null, grabbed = this.span[edge] - timeAt(down);
    let drawing = false;
    stage.setPointerCapture(down.pointerId);
    stage.onpointermove = (move) => {
      if (this.excerpt !== excerpt) return;
      if (edge) return this.moveEdge(edge, timeAt(move) + grabbed);
      drawing ||= Math.abs(move.clientX - down.clientX) > DRAG_PIXELS && onDraw();
      if (!drawing) return;
      const [start, end] = [timeAt(down), timeAt(move)].sort((one, other) => one - other);
      this.setSpan({ start: Math.floor(start * 100) / 100, end });
      this.moveEdge("end", end);
    };
    stage.onpointerup = (up) => edge || drawing || this.play(timeAt(up));
    stage.onlostpointercapture = () => (stage.onpointermove = stage.onpointerup = null);
  }
}
