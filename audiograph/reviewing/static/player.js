// Plays part of an excerpt, and knows where in the recording it is.

export class Player {
  #context = null;
  #playing = null;
  #paused = 0;

  constructor(onChange) {
    this.onChange = onChange;
  }

  get isPlaying() {
    return this.#playing !== null;
  }

  get time() {
    if (!this.#playing) return this.#paused;
    const { from, to, began, slowdown } = this.#playing;
    return Math.min(from + (this.#context.currentTime - began) / slowdown, to);
  }

  play(excerpt, from, to) {
    const { start, end, slowdown } = excerpt;
    [from, to] = [Math.max(from, start), Math.min(to, end)];
    this.stop(from);
    if (to <= from) return;
    this.#context ??= new AudioContext();
    this.#context.resume();
    const source = new AudioBufferSourceNode(this.#context, { buffer: excerpt.sound });
    source.connect(this.#context.destination);
    source.onended = () => this.#playing?.source === source && this.stop(to);
    source.start(0, (from - start) * slowdown, (to - from) * slowdown);
    this.#playing = { source, from, to, slowdown, began: this.#context.currentTime };
    const follow = () => {
      if (this.#playing?.source !== source) return;
      this.onChange();
      requestAnimationFrame(follow);
    };
    follow();
  }

  stop(at = this.time) {
    this.#playing?.source.stop();
    [this.#playing, this.#paused] = [null, at];
    this.onChange();
  }
}
