// Each edit takes the tracks by id and its parameters, and returns the tracks that replace them.
// A track without rows is deleted. Browsers store these names and parameters: keep their meaning.

import { times } from "review/clock.js";
import { appendRow, columns, getBox, isObserved, Source } from "review/rows.js";
import { Track } from "review/track.js";

const NO_ROWS = new Uint32Array();

function concatenateRows(...parts) {
  const rows = new Uint32Array(parts.reduce((sum, part) => sum + part.length, 0));
  parts.reduce((start, part) => (rows.set(part, start), start + part.length), 0);
  return rows;
}

const getRowsBefore = (track, frame) => track.sliceRows(0, frame - 1);

/** The rows from `frame` on. The user chose their predecessor, so the first one's link is 1. */
function detachRows(track, frame) {
  const rows = track.sliceRows(frame).slice();
  if (rows.length) rows[0] = appendRow({ link: 1 }, rows[0], rows[0]);
  return rows;
}

/** Options that give `track`'s label to every row of a new track. */
const inheritLabel = (track) => ({ labelOverride: track.label, isLabelTyped: track.isLabelTyped });

const getPriority = (row) => (columns.source[row] === Source.drawn) + isObserved(row);

function interpolateRows(startRow, endRow) {
  const [startFrame, endFrame] = [columns.frame[startRow], columns.frame[endRow]];
  const [startBox, endBox] = [getBox(startRow), getBox(endRow)];
  const score = Math.min(columns.score[startRow], columns.score[endRow]);
  return Array.from({ length: endFrame - startFrame - 1 }, (_, i) => {
    const frame = startFrame + 1 + i;
    const alpha = (times[frame] - times[startFrame]) / (times[endFrame] - times[startFrame]);
    const box = startBox.map((side, k) => side + alpha * (endBox[k] - side));
    return appendRow({ frame, box, score, link: 1, source: Source.interpolated }, startRow);
  });
}

export const EDITS = {
  /** Where both have a box, a drawn one has priority, then an observed one, then that of `id`. */
  merge(tracks, { id, otherId, label }) {
    const [target, source] = [tracks.get(id), tracks.get(otherId)];
    const rowsByFrame = new Map();
    for (const row of concatenateRows(target.rows, source.rows)) {
      const existingRow = rowsByFrame.get(columns.frame[row]);
      if (existingRow === undefined || getPriority(row) > getPriority(existingRow)) {
        rowsByFrame.set(columns.frame[row], row);
      }
    }
    const rows = Uint32Array.from(rowsByFrame.keys()).sort().map((frame) => rowsByFrame.get(frame));
    const options = label ? { labelOverride: label, isLabelTyped: true } : inheritLabel(target);
    return [new Track(id, rows, options), source.withRows(NO_ROWS)];
  },

  split(tracks, { id, frame, newId }) {
    const track = tracks.get(id);
    return [track.withRows(getRowsBefore(track, frame)), new Track(newId, detachRows(track, frame), track)];
  },

  swap(tracks, { id, otherId, frame }) {
    const spliceTracks = (head, tail) =>
      new Track(head.id, concatenateRows(getRowsBefore(head, frame), detachRows(tail, frame)), inheritLabel(head));
    const [first, second] = [tracks.get(id), tracks.get(otherId)];
    return [spliceTracks(first, second), spliceTracks(second, first)];
  },

  relabel: (tracks, { id, label }) => [
    new Track(id, tracks.get(id).rows, { labelOverride: label, isLabelTyped: true }),
  ],

  remove: (tracks, { id }) => [tracks.get(id).withRows(NO_ROWS)],

  removeBox(tracks, { id, frame }) {
    const track = tracks.get(id);
    return [track.withRows(concatenateRows(getRowsBefore(track, frame), track.sliceRows(frame + 1)))];
  },

  /** Sets a track's box on one frame. An unused id starts a track. */
  draw(tracks, { id, frame, box, label }) {
    const track = tracks.get(id) ?? new Track(id, NO_ROWS, { labelOverride: label });
    const templateRow = track.sliceRows(frame)[0] ?? track.rows.at(-1);
    const values = { frame, box, score: 1, link: 1, source: Source.drawn };
    const row = appendRow(values, templateRow, track.findRow(frame));
    return [track.withRows(concatenateRows(getRowsBefore(track, frame), [row], track.sliceRows(frame + 1)))];
  },

  /** Interpolates the gap around `frame` linearly. */
  fill(tracks, { id, frame }) {
    const track = tracks.get(id);
    const [before, after] = [getRowsBefore(track, frame), track.sliceRows(frame)];
    return [track.withRows(concatenateRows(before, interpolateRows(before.at(-1), after[0]), after))];
  },

  /** Only closes the issue of `issueKey`. */
  accept: () => [],
};
