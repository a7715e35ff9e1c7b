// Tests whether the cause of an issue (see issues.py) is still in the edited tracks.

import { duration, findFrameAt, getEndTime, times } from "review/clock.js";
import { isUnedited, locateRow, locateRows } from "review/lineage.js";
import { computeIou } from "review/math.js";
import { payload } from "review/payload.js";
import { columns, getBox, getOriginRow, isObserved } from "review/rows.js";
import { findOriginalTrack } from "review/track.js";

const {
  merge_seconds: NEAR_SECONDS,
  max_link_probability: MAX_LINK_PROBABILITY,
  min_overlap_iou: MIN_OVERLAP_IOU,
  duplicate_iou: DUPLICATE_IOU,
} = payload.issueParameters;
// An endpoint that is nearer than this to the frame's edge (in box sides), or to the video's
// start or end (in seconds), has a weight below `min_weight`.
const MIN_ENDPOINT_MARGIN = 0.2;
const [BACKWARD, FORWARD] = [-1, 1];

const getTime = (row) => times[columns.frame[row]];

/** The rows of an original track from `NEAR_SECONDS` before `firstRow` to as much after `lastRow`. */
function getNearbyRows(firstRow, lastRow = firstRow) {
  const [firstFrame, lastFrame] = [getTime(firstRow) - NEAR_SECONDS, getTime(lastRow) + NEAR_SECONDS].map(findFrameAt);
  return findOriginalTrack(firstRow).sliceRows(firstFrame, lastFrame);
}

/** The location of `originRow` or, if it was deleted, of the nearest row in `direction`. */
function locateNearest(originRow, direction) {
  const rows = getNearbyRows(originRow).filter((row) => (row - originRow) * direction >= 0);
  return locateRows(direction === FORWARD ? rows : rows.reverse()).next().value;
}

/** The locations on both sides of a transition, if one track still holds both. */
function locateTransition([beforeRow, afterRow]) {
  const [before, after] = [locateNearest(beforeRow, BACKWARD), locateNearest(afterRow, FORWARD)];
  return before && before.track === after?.track ? [before, after] : undefined;
}

/** Whether the rows near this range were neither split, swapped nor all deleted. */
function isContinuous([firstRow, lastRow]) {
  return new Set(locateRows(getNearbyRows(firstRow, lastRow)).map(({ track }) => track)).size === 1;
}

/** The current track, if it still has its endpoint in `direction` near `originRow`. */
function findTrackEndingAt(originRow, direction) {
  const track = locateNearest(originRow, -direction)?.track;
  if (!track) return undefined;
  const endpoint = track.rows.at(direction === FORWARD ? -1 : 0);
  const origin = getOriginRow(endpoint);
  const isExtendedByMerge = origin !== undefined && findOriginalTrack(origin) !== findOriginalTrack(originRow);
  const isNear = origin !== undefined || Math.abs(getTime(endpoint) - getTime(originRow)) <= NEAR_SECONDS;
  return !isExtendedByMerge && isNear ? track : undefined;
}

function hasUnexplainedEndpoint(originRow, direction) {
  const endpoint = findTrackEndingAt(originRow, direction)?.rows.at(direction === FORWARD ? -1 : 0);
  if (endpoint === undefined) return false;
  const [x1, y1, x2, y2] = getBox(endpoint);
  const margins = [
    Math.min(x1, payload.video.width - x2) / (x2 - x1),
    Math.min(y1, payload.video.height - y2) / (y2 - y1),
    direction === FORWARD ? duration - getEndTime(columns.frame[endpoint]) : getTime(endpoint),
  ];
  return margins.every((margin) => margin >= MIN_ENDPOINT_MARGIN);
}

/** Whether two different tracks still overlap by more than `minIou` on a frame of the issue. */
function hasOverlap({ row_ranges: [[firstRow, lastRow], [otherRow]] }, minIou) {
  const otherTrack = findOriginalTrack(otherRow);
  for (let row = firstRow; row <= lastRow; row++) {
    const counterpart = otherTrack.findRow(columns.frame[row]);
    const [a, b] = [locateRow(row), counterpart !== undefined && locateRow(counterpart)];
    if (a && b && computeIou(getBox(a.row), getBox(b.row)) > minIou) return true;
  }
  return false;
}

function hasLongGap([before, after]) {
  const rows = before.track.sliceRows(columns.frame[before.row], columns.frame[after.row]);
  // Boxes that the user interpolated close a gap; those in the input file do not.
  const isAnchor = (row, i) => i === 0 || row === after.row || isObserved(row) || getOriginRow(row) === undefined;
  const frames = Array.from(rows.filter(isAnchor), (row) => columns.frame[row]);
  return frames.some((frame, i) => frame > frames[i - 1] + 1 && times[frame] - times[frames[i - 1]] > NEAR_SECONDS);
}

const CAUSE_TESTS = {
  link({ rows }) {
    const isCertain = columns.link[locateRow(rows[1])?.row] >= MAX_LINK_PROBABILITY;
    return !isCertain && Boolean(locateTransition(rows)) && isContinuous(rows);
  },
  gap({ rows }) {
    const transition = locateTransition(rows);
    return Boolean(transition) && hasLongGap(transition);
  },
  class({ rows }) {
    const labels = locateTransition(rows)?.map(({ track, row }) => track.getRowLabel(row));
    return Boolean(labels) && labels[0] !== labels[1];
  },
  start: ({ rows }) => hasUnexplainedEndpoint(rows[0], BACKWARD),
  end: ({ rows }) => hasUnexplainedEndpoint(rows[0], FORWARD),
  fragment({ rows }) {
    const [predecessor, successor] = [findTrackEndingAt(rows[0], FORWARD), findTrackEndingAt(rows[1], BACKWARD)];
    return Boolean(predecessor && successor) && predecessor !== successor;
  },
  swap: (issue) => issue.row_ranges.slice(0, 2).every(isContinuous) && hasOverlap(issue, MIN_OVERLAP_IOU),
  duplicate: (issue) => hasOverlap(issue, DUPLICATE_IOU),
};

export const hasCause = (issue) => issue.rows.map(findOriginalTrack).every(isUnedited) || CAUSE_TESTS[issue.kind](issue);
