// The order in which claims are shown. It is fixed when a review begins, so that Back returns to what was decided.
import { get, memory, remember } from "./page.js";

let rows = [], reached = 0;

export const queue = {
  get length() {
    return memory.detour ? memory.detour.entries.length : rows.length;
  },

  get position() {
    return memory.detour ? memory.detour.position : reached;
  },

  /** Whether what another tab has decided should be passed over. */
  get wantsOpen() {
    return !memory.detour && (memory.queue.filters.state ?? "open") === "open";
  },

  /** At `row` if one is given. A search that was under way stays in front. */
  async load(filters, row = -1) {
    ({ rows } = await get("queue", { ...filters, keep: row }));
    reached = Math.max(rows.indexOf(row), 0);
    memory.queue = { filters, row: rows[reached] };
  },

  moveTo(position) {
    if (memory.detour) memory.detour.position = position;
    else memory.queue.row = rows[(reached = position)];
    remember();
  },

  async item(position) {
    if (!memory.detour) return get("item", { row: rows[position] });
    const entry = memory.detour.entries[position];
    return { ...(await get("item", entry.claim)), similarity: entry.similarity };
  },

  /** Return to a claim that was shown before, in the `detour` that it belonged to. */
  revisit(row, detour) {
    memory.detour = detour;
    if (!detour && !rows.includes(row)) rows.splice(reached, 0, row);
    this.moveTo(detour ? detour.position : rows.indexOf(row));
  },
};
