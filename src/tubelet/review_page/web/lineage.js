// Locates the rows of the input file among the edited tracks. A location is { track, row }.

import { watchChanges } from "review/dom.js";
import { project } from "review/project.js";
import { columns, getOriginRow } from "review/rows.js";
import { findOriginalTrack, originalTracks } from "review/track.js";

const originals = new Set(originalTracks);
let descendants; // for each original track, the edited tracks that hold any of its rows

export const listEditedTracks = () => project.tracks.values().filter((track) => !originals.has(track));

watchChanges([project], () => {
  descendants = new Map();
  for (const track of listEditedTracks()) {
    for (const origin of track.origins) descendants.set(origin, [...(descendants.get(origin) ?? []), track]);
  }
});

export const isUnedited = (original) => project.tracks.get(original.id) === original;

/** The location of `originRow` or of the box that replaced it; undefined if it was deleted. */
export function locateRow(originRow) {
  const original = findOriginalTrack(originRow);
  if (isUnedited(original)) return { track: original, row: originRow };
  for (const track of descendants.get(original) ?? []) {
    const row = track.findRow(columns.frame[originRow]);
    if (row !== undefined && getOriginRow(row) === originRow) return { track, row };
  }
}

/** An iterator over the locations of those `originRows` that were not deleted. */
export const locateRows = (originRows) => Iterator.from(originRows).map(locateRow).filter(Boolean);
