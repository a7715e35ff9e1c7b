// Selects the rows for the saved file's `reviewed` column. A rebuilt page lists no issue between two
// such rows, so closed issues stay closed and the user's edits raise none.

import { isOpen, issues } from "review/issues.js";
import { listEditedTracks, locateRows } from "review/lineage.js";
import { getOriginRow, isObserved, originalRowCount } from "review/rows.js";
import { findOriginalTrack } from "review/track.js";

/** Whether `row` follows `previousRow` in the input file too. Undefined is a track's boundary. */
function isOriginalTransition(previousRow, row) {
  const origin = getOriginRow(row ?? previousRow);
  if (origin === undefined) return false;
  const { rows } = findOriginalTrack(origin);
  if (previousRow === undefined) return origin === rows[0];
  if (row === undefined) return origin === rows.at(-1);
  return origin !== rows[0] && getOriginRow(previousRow) === origin - 1;
}

/** The rows that edits made, and those on both sides of each transition that edits made. */
function* iterateEditedRows({ rows }) {
  for (let index = 0; index <= rows.length; index++) {
    if (rows[index] >= originalRowCount) yield rows[index];
    if (isOriginalTransition(rows[index - 1], rows[index])) continue;
    // A gap is measured between observed rows, so those count too. Added rows are yielded above.
    for (const [start, direction] of [[index - 1, -1], [index, 1]]) {
      for (let i = start; rows[i] < originalRowCount; i += direction) {
        yield rows[i];
        if (isObserved(rows[i])) break;
      }
    }
  }
}

function* iterateRanges(ranges) {
  for (const [first, last] of ranges) for (let row = first; row <= last; row++) yield row;
}

export function findReviewedRows() {
  const findCurrentRows = (originRows) => new Set(locateRows(originRows).map(({ row }) => row));
  const { open = [], closed = [] } = Object.groupBy(issues, (issue) => (isOpen(issue) ? "open" : "closed"));
  return new Set(listEditedTracks().flatMap(iterateEditedRows))
    .union(findCurrentRows(iterateRanges(closed.flatMap((issue) => issue.row_ranges))))
    .difference(findCurrentRows(open.flatMap((issue) => issue.rows)))
    .union(findCurrentRows(closed.flatMap((issue) => issue.rows)));
}
