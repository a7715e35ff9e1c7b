// The "To check" list: likely errors by descending weight, and which of them are closed.

import { hasCause } from "review/causes.js";
import { watchChanges } from "review/dom.js";
import { locateRows } from "review/lineage.js";
import { payload } from "review/payload.js";
import { player } from "review/player.js";
import { project } from "review/project.js";
import { getBox } from "review/rows.js";
import { selection } from "review/selection.js";
import { viewport } from "review/viewport.js";

export const issues = payload.issues.map((issue) => ({ ...issue, key: issue.rows.join() }));

let openIssues;
watchChanges([project], () => {
  const acceptedKeys = new Set(project.edits.filter(({ kind }) => kind === "accept").map((edit) => edit.issueKey));
  openIssues = new Set(issues.filter((issue) => !acceptedKeys.has(issue.key) && hasCause(issue)));
});

export const isOpen = (issue) => openIssues.has(issue);

export function showIssue(issue) {
  selection.set(locateRows(issue.rows).map(({ track }) => track.id), issue);
  player.pauseAt(issue.frame);
  viewport.centerOn(getBox(issue.rows[1]));
}

let currentIndex = -1;
selection.addEventListener("change", () => {
  if (selection.issue) currentIndex = issues.indexOf(selection.issue);
});

/** The next open issue in `direction` (1 or -1), wrapping around the list. */
export function findNextOpenIssue(direction) {
  const start = currentIndex < 0 && direction < 0 ? 0 : currentIndex;
  for (let offset = 1; offset <= issues.length; offset++) {
    const issue = issues.at((start + offset * direction) % issues.length);
    if (isOpen(issue)) return issue;
  }
}
