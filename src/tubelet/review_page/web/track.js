// An immutable track: an id and its rows in frame order.

import { findLastAtMost } from "review/math.js";
import { payload } from "review/payload.js";
import { columns, getOriginRow, isObserved, originalRowCount } from "review/rows.js";

export class Track {
  #segments;
  #origins;

  /** `labelOverride` replaces the labels of all rows. `isLabelTyped` says that the user chose it. */
  constructor(id, rows, { labelOverride, isLabelTyped = false } = {}) {
    Object.assign(this, { id, rows, labelOverride, isLabelTyped });
    this.firstFrame = columns.frame[rows[0]];
    this.lastFrame = columns.frame[rows.at(-1)];
  }

  withRows(rows) {
    return new Track(this.id, rows, this);
  }

  getRowLabel(row) {
    return this.labelOverride ?? payload.classes[columns.class_id[row]];
  }

  get middleRow() {
    return this.rows[this.rows.length >>> 1];
  }

  get label() {
    return this.getRowLabel(this.middleRow);
  }

  get name() {
    return `${this.label} ${this.id}`;
  }

  get color() {
    return payload.colors[this.id] ?? "#ffffff";
  }

  /** Dark or light, whichever contrasts more with the luma of `color`. */
  get textColor() {
    const [red, green, blue] = Uint8Array.fromHex(this.color.slice(1));
    return 0.299 * red + 0.587 * green + 0.114 * blue > 128 ? "#0d0f13" : "#ffffff";
  }

  countRowsBefore(frame) {
    return findLastAtMost(frame - 1, this.rows.length, (i) => columns.frame[this.rows[i]]) + 1;
  }

  /** The rows from `firstFrame` to `lastFrame`, inclusive. */
  sliceRows(firstFrame, lastFrame = Infinity) {
    return this.rows.subarray(this.countRowsBefore(firstFrame), this.countRowsBefore(lastFrame + 1));
  }

  findRow(frame) {
    if (frame < this.firstFrame || frame > this.lastFrame) return undefined;
    const row = this.rows[this.countRowsBefore(frame)];
    return columns.frame[row] === frame ? row : undefined;
  }

  /** Its segments of consecutive frames that are all observed, or all estimated. */
  get segments() {
    if (this.#segments) return this.#segments;
    this.#segments = [];
    let segment;
    for (const row of this.rows) {
      const frame = columns.frame[row];
      if (segment?.lastFrame === frame - 1 && segment.isObserved === isObserved(row)) segment.lastFrame = frame;
      else this.#segments.push((segment = { firstFrame: frame, lastFrame: frame, isObserved: isObserved(row) }));
    }
    return this.#segments;
  }

  /** The set of the original tracks that its rows come from. */
  get origins() {
    const originRows = this.rows.values().map(getOriginRow).filter((row) => row !== undefined);
    return (this.#origins ??= new Set(originRows.map(findOriginalTrack)));
  }
}

function createOriginalTracks() {
  const rows = new Uint32Array(originalRowCount).map((_, row) => row);
  let start = 0;
  return payload.tracks.map(([id, count]) => new Track(id, rows.subarray(start, (start += count))));
}

/** The tracks of the input file, by ascending id. */
export const originalTracks = createOriginalTracks();

export const findOriginalTrack = (originRow) =>
  originalTracks[findLastAtMost(originRow, originalTracks.length, (i) => originalTracks[i].rows[0])];
