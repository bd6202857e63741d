// Sound and spectrograms, fetched ahead of need.
import { clamp, get } from "./page.js";

const CONTEXT = 2, SHORTEST = 6, LONGEST = 30; // seconds
const KEPT = 12;
const COLOURS = [[0, 0, 4], [40, 11, 84], [101, 21, 110], [159, 42, 99], [212, 72, 66], [245, 125, 21], [250, 193, 39], [252, 255, 164]];
const PALETTE = new Uint32Array(new Uint8ClampedArray(Array.from({ length: 256 }, (_, level) => colour(level)).flat()).buffer);
const cache = new Map();

function colour(level) {
  const place = (level / 256) * (COLOURS.length - 1);
  const [below, above] = COLOURS.slice(Math.floor(place));
  return [...below.map((value, channel) => value + (above[channel] - value) * (place % 1)), 255];
}

function bytes(base64) {
  const text = atob(base64), decoded = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) decoded[index] = text.charCodeAt(index);
  return decoded;
}

function unpack({ samples, levels, shape: [rows, columns], ...rest }) {
  const pcm = new Int16Array(bytes(samples).buffer), grey = bytes(levels);
  const sound = new AudioBuffer({ length: pcm.length || 1, sampleRate: rest.rate }), channel = sound.getChannelData(0);
  for (let index = 0; index < pcm.length; index++) channel[index] = pcm[index] / 32768;
  const image = new ImageData(columns, rows), pixels = new Uint32Array(image.data.buffer);
  for (let index = 0; index < grey.length; index++) pixels[index] = PALETTE[grey[index]];
  return { ...rest, sound, image };
}

/** The stretch to show for an event: its surroundings, or the start of a long one. */
export function viewOf({ file, start, end }) {
  const length = clamp(end - start + 2 * CONTEXT, SHORTEST, LONGEST);
  const first = Math.max(start - Math.max(CONTEXT, (length - (end - start)) / 2), 0);
  return { file, start: first, end: first + length };
}

export function excerptOf(view) {
  const key = JSON.stringify(view);
  const pending = cache.get(key) ?? get("excerpt", view).then(unpack);
  cache.delete(key);
  cache.set(key, pending);
  if (cache.size > KEPT) cache.delete(cache.keys().next().value);
  pending.catch(() => cache.delete(key));
  return pending;
}
