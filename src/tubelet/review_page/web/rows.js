// Every box, in parallel columns. Rows are append-only, so undo only restores old row indices.

import { payload, unpackColumn } from "review/payload.js";

export const Source = Object.fromEntries(payload.sources.map((name, code) => [name, code]));

export const columns = {};
for (const [name, packed] of Object.entries(payload.columns)) columns[name] = await unpackColumn(packed);

export const originalRowCount = columns.frame.length;
let rowCount = originalRowCount;
const originRows = new Map();

export const getBox = (row) => [columns.x1[row], columns.y1[row], columns.x2[row], columns.y2[row]];

const IS_OBSERVED = payload.sources.map((name) => ["detected", "tracked", "drawn"].includes(name));
export const isObserved = (row) => IS_OBSERVED[columns.source[row]];

/** The row of the input file that `row` is or replaces. It is undefined for an added box. */
export const getOriginRow = (row) => (row < originalRowCount ? row : originRows.get(row));

/** Appends a row with these values, and the others of `templateRow`. */
export function appendRow({ box, ...values }, templateRow, replacedRow) {
  if (box) [values.x1, values.y1, values.x2, values.y2] = box;
  for (const name in columns) {
    if (rowCount === columns[name].length) {
      const enlarged = new Float32Array(rowCount + (rowCount >>> 3) + 1024);
      enlarged.set(columns[name]);
      columns[name] = enlarged;
    }
    columns[name][rowCount] = values[name] ?? columns[name][templateRow];
  }
  if (replacedRow !== undefined) originRows.set(rowCount, getOriginRow(replacedRow));
  return rowCount++;
}
