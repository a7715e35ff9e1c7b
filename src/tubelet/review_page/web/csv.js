// Writes tracks in tubelet's CSV format, sorted by frame and id.

import { lastFrame, times } from "review/clock.js";
import { payload, unpackColumn } from "review/payload.js";
import { columns } from "review/rows.js";

const HEADER = "frame,time,id,label,score,x1,y1,x2,y2,source,link";
const FORMULA_PATTERN = new RegExp(`^(?:${payload.formulaPattern})`);
const CHUNK_LENGTH = 1 << 21;
const storedTimes = payload.storedTimes ? await unpackColumn(payload.storedTimes, Float64Array) : times;

function escapeTextCell(label) {
  const text = FORMULA_PATTERN.test(label) ? `'${label}` : label;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** A getter of the column's values as they were packed, without single-precision error. */
function createGetter(name) {
  const [values, { scale }] = [columns[name], payload.columns[name]];
  return (row) => Math.round(values[row] * scale) / scale;
}

/** `reviewedRows` adds to the input's `reviewed` column, which is written only if it is used. */
export async function createCsv(tracks, reviewedRows, onProgress) {
  const [getScore, getX1, getY1, getX2, getY2, getLink] = ["score", "x1", "y1", "x2", "y2", "link"].map(createGetter);
  const hasReviewedColumn = reviewedRows.size > 0 || "reviewed" in columns;
  const tracksByFirstFrame = Map.groupBy(tracks, (track) => track.firstFrame);
  const [chunks, labelCells] = [[], new Map()];
  let [text, cursors] = [hasReviewedColumn ? `${HEADER},reviewed\n` : `${HEADER}\n`, []];
  for (let frame = 0; frame <= lastFrame; frame++) {
    const newCursors = (tracksByFirstFrame.get(frame) ?? []).map((track) => ({ track, index: 0 }));
    cursors = [...cursors.filter(({ track }) => track.lastFrame >= frame), ...newCursors];
    if (newCursors.length) cursors.sort((a, b) => a.track.id - b.track.id);
    const prefix = `${frame},${storedTimes[frame]}`;
    for (const cursor of cursors) {
      const { track } = cursor;
      const row = track.rows[cursor.index];
      if (columns.frame[row] !== frame) continue;
      cursor.index++;
      const label = track.getRowLabel(row);
      if (!labelCells.has(label)) labelCells.set(label, escapeTextCell(label));
      text += `${prefix},${track.id},${labelCells.get(label)},${getScore(row)},`;
      text += `${getX1(row)},${getY1(row)},${getX2(row)},${getY2(row)},`;
      text += `${payload.sources[columns.source[row]]},${getLink(row)}`;
      if (hasReviewedColumn) text += reviewedRows.has(row) || columns.reviewed?.[row] ? ",1" : ",0";
      text += "\n";
    }
    if (text.length < CHUNK_LENGTH) continue;
    chunks.push(new Blob([text]));
    text = "";
    onProgress(frame / times.length);
    await new Promise((resolve) => setTimeout(resolve));
  }
  return new Blob([...chunks, text], { type: "text/csv" });
}
