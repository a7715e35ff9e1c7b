// Every action of a key or a button. `getUnavailableReason` says why a command cannot run now.

import { lastFrame } from "review/clock.js";
import { $, formatCount, showToast } from "review/dom.js";
import { geometry } from "review/geometry.js";
import { findNextOpenIssue, isOpen, showIssue } from "review/issues.js";
import { mode } from "review/mode.js";
import { overlay } from "review/overlay.js";
import { payload } from "review/payload.js";
import { player } from "review/player.js";
import { project } from "review/project.js";
import { columns, getBox } from "review/rows.js";
import { saveGeometry, saveTracks } from "review/saving.js";
import { selection } from "review/selection.js";
import { zoomTimeline } from "review/timeline.js";
import { viewport } from "review/viewport.js";

/** Applies an edit. Unless `parameters` say otherwise, it is to the selected track on this frame. */
function applyEdit(kind, description, parameters = {}) {
  project.addEdit({ kind, description, id: selection.track?.id, frame: player.targetFrame, ...parameters });
  showToast(description);
}

let newTrackLabel = payload.classes[0] ?? "object";

export function relabelTrack(id, label) {
  newTrackLabel = label;
  applyEdit("relabel", `Labeled ${id} as ${label}`, { id, label });
}

/** Sets the box of `track` on the displayed frame. Without a track it starts one. */
export function setBox(track, box) {
  const [{ frame }, id] = [player, track?.id ?? project.newId];
  if (track) return applyEdit("draw", `Set the box of ${id} on frame ${frame}`, { id, frame, box });
  applyEdit("draw", `Drew new track ${id}`, { id, frame, box, label: newTrackLabel });
  selection.set([id]);
}

export function showTrack(track) {
  if (track.findRow(player.targetFrame) === undefined) player.pauseAt(columns.frame[track.middleRow]);
  viewport.centerOn(getBox(track.findRow(player.targetFrame)));
}

export function acceptIssue(issue) {
  if (isOpen(issue)) applyEdit("accept", "Accepted as correct", { issueKey: issue.key });
}

function mergeTracks() {
  const [target, source] = [selection.track, selection.other].sort((a, b) => a.firstFrame - b.firstFrame);
  const sharedCount = source.rows.filter((row) => target.findRow(columns.frame[row]) !== undefined).length;
  const note = sharedCount ? `, keeping one box on ${formatCount(sharedCount, "frame")} with two` : "";
  const label = [selection.track, selection.other].find((track) => track.isLabelTyped)?.label;
  applyEdit("merge", `Merged ${source.id} into ${target.id}${note}`, { id: target.id, otherId: source.id, label });
  selection.set([target.id], selection.issue);
}

function splitTrack() {
  const { newId } = project;
  applyEdit("split", `Split ${selection.track.id}: from here on it is ${newId}`, { newId });
  selection.set([newId], selection.issue);
}

function swapTracks() {
  const { track, other } = selection;
  applyEdit("swap", `Swapped ${track.id} and ${other.id} from here on`, { otherId: other.id });
}

/** Runs `action` on the two selected tracks. If only one is selected, the next click picks the other. */
function runWithTwoTracks(verb, action) {
  if (selection.other) return action();
  const hint = `Click the track to ${verb} with ${selection.track.name}: its box, its bar or its list entry`;
  mode.setTool({ type: "pick", hint, trackId: selection.track.id, onPick: action });
}

function startBoxTool(track) {
  const hint = `Drag a box around ${track?.name ?? "the new object"}`;
  if (mode.isEditingGeometry) mode.openPanel("tracks");
  mode.setTool({ type: "box", hint, trackId: track?.id });
}

function startShapeTool(type, hint) {
  mode.openPanel("geometry");
  mode.setTool({ type, hint });
}

// A tool that was started for a track ends when that track is no longer selected.
for (const observable of [project, selection]) {
  observable.addEventListener("change", () => {
    if (![undefined, selection.track?.id].includes(mode.tool?.trackId)) mode.setTool(undefined);
  });
}

/** A frame of the selected track's gap at the playhead, or adjacent to it. */
function findGapFrame() {
  const { track } = selection;
  const isGap = (frame) => track.firstFrame < frame && frame < track.lastFrame && track.findRow(frame) === undefined;
  return [0, -1, 1].map((offset) => player.targetFrame + offset).find(isGap);
}

function stepIssues(direction) {
  const issue = findNextOpenIssue(direction);
  if (issue) showIssue(issue);
  else showToast("Nothing is left to check");
}

function stepTracks(direction) {
  const tracks = [...project.tracks.values()].sort((a, b) => a.firstFrame - b.firstFrame || a.id - b.id);
  const index = selection.track ? tracks.indexOf(selection.track) + direction : Math.min(direction, 0);
  const track = tracks.at(index % tracks.length);
  selection.set([track.id]);
  showTrack(track);
}

function showEdit(prefix, { description, id, otherId, frame }) {
  selection.set([id, otherId]);
  player.pauseAt(frame);
  showToast(`${prefix}: ${description}`);
}

const requireTrack = () => !selection.track && "Select a track first";
const requireAnyTrack = () => !project.tracks.size && "There are no tracks";

function requireInteriorFrame() {
  const { firstFrame, lastFrame } = selection.track;
  const isInterior = firstFrame < player.targetFrame && player.targetFrame <= lastFrame;
  return !isInterior && "Go to a frame inside the track first";
}

const defineCommand = (keys, title, run, getUnavailableReason) => ({ keys, title, run, getUnavailableReason });

/** A command that neither key repeat nor the second click of a double-click runs again. */
const defineEdit = (...parameters) => ({ ...defineCommand(...parameters), ignoresRepeat: true });

export const COMMANDS = {
  Navigate: {
    play: defineCommand(["Space"], "Play or pause", () => player.togglePlayback()),
    back: defineCommand(["ArrowLeft", ","], "Back one frame", () => player.stepFrames(-1)),
    forward: defineCommand(["ArrowRight", "."], "Forward one frame", () => player.stepFrames(1)),
    backSecond: defineCommand(["Shift+ArrowLeft"], "Back one second", () => player.skipSeconds(-1)),
    forwardSecond: defineCommand(["Shift+ArrowRight"], "Forward one second", () => player.skipSeconds(1)),
    backTen: defineCommand(["PageUp"], "Back ten seconds", () => player.skipSeconds(-10)),
    forwardTen: defineCommand(["PageDown"], "Forward ten seconds", () => player.skipSeconds(10)),
    start: defineCommand(["Home"], "First frame", () => player.pauseAt(0)),
    end: defineCommand(["End"], "Last frame", () => player.pauseAt(lastFrame)),
    trackStart: defineCommand(["["], "The track's start", () => player.pauseAt(selection.track.firstFrame), requireTrack),
    trackEnd: defineCommand(["]"], "The track's end", () => player.pauseAt(selection.track.lastFrame), requireTrack),
  },
  Check: {
    nextIssue: defineCommand(["N"], "Next entry to check", () => stepIssues(1)),
    previousIssue: defineCommand(["P"], "Previous entry", () => stepIssues(-1)),
    accept: defineEdit(
      ["Enter"],
      "Accept the entry; go to the next",
      () => (acceptIssue(selection.issue), stepIssues(1)),
      () => !selection.issue && "Select an entry to check first",
    ),
    nextTrack: defineCommand(["ArrowDown"], "Next track", () => stepTracks(1), requireAnyTrack),
    previousTrack: defineCommand(["ArrowUp"], "Previous track", () => stepTracks(-1), requireAnyTrack),
    cancel: defineCommand(["Escape"], "Cancel, or deselect", () => {
      if (mode.tool || mode.draft) mode.setTool(undefined);
      else selection.set([]);
    }),
    hide: defineCommand(["H"], "Hide or show the boxes", () => {
      overlay.isHidden = !overlay.isHidden;
      overlay.draw();
    }),
    zoomIn: defineCommand(["+", "="], "Zoom the timeline in", () => zoomTimeline(2)),
    zoomOut: defineCommand(["-"], "Zoom the timeline out", () => zoomTimeline(0.5)),
    fit: defineCommand(["0"], "Reset all zoom", () => (zoomTimeline(0), viewport.zoomAt([0, 0], 0))),
    help: defineCommand(["?"], "These keys", () => $("#help").showModal()),
  },
  Correct: {
    merge: defineEdit(["M"], "Merge with another track", () => runWithTwoTracks("merge", mergeTracks), requireTrack),
    swap: defineEdit(["X"], "Swap ids from here on", () => runWithTwoTracks("swap", swapTracks), requireTrack),
    split: defineEdit(["S"], "Split before this frame", splitTrack, () => requireTrack() || requireInteriorFrame()),
    fill: defineEdit(
      ["F"],
      "Interpolate this gap",
      () => applyEdit("fill", `Filled a gap of ${selection.track.id}`, { frame: findGapFrame() }),
      () => requireTrack() || (findGapFrame() === undefined && "Go to a gap in the track first"),
    ),
    relabel: defineCommand(["L"], "Change the label", () => $("#label").focus(), requireTrack),
    drawBox: defineEdit(["B"], "Draw its box on this frame", () => startBoxTool(selection.track), requireTrack),
    addObject: defineEdit(["A"], "Add a missed object", () => startBoxTool(undefined)),
    remove: defineEdit(
      ["Delete", "Backspace"],
      "Delete the track",
      () => applyEdit("remove", `Deleted track ${selection.track.id}`),
      requireTrack,
    ),
    removeBox: defineEdit(
      ["Shift+Delete", "Shift+Backspace"],
      "Delete its box on this frame",
      () => applyEdit("removeBox", `Deleted a box of ${selection.track.id}`),
      () => requireTrack() || (selection.track.findRow(player.targetFrame) === undefined && "It has no box here"),
    ),
    addLine: defineEdit([], "Draw a counting line", () => startShapeTool("line", "Drag the line, or click its two ends")),
    addZone: defineEdit([], "Draw a zone", () =>
      startShapeTool("zone", "Click each vertex, then the first one again; or drag a rectangle"),
    ),
    undo: defineCommand(
      ["Ctrl+Z"],
      "Undo",
      () => (mode.isEditingGeometry ? geometry.undo() : showEdit("Undone", project.undo())),
      () => !(mode.isEditingGeometry ? geometry.undoStack : project.edits).length && "There is nothing to undo",
    ),
    redo: defineCommand(
      ["Ctrl+Shift+Z", "Ctrl+Y"],
      "Redo",
      () => (mode.isEditingGeometry ? geometry.redo() : showEdit("Redone", project.redo())),
      () => !(mode.isEditingGeometry ? geometry.redoStack : project.undoneEdits).length && "There is nothing to redo",
    ),
    save: defineEdit(["Ctrl+S"], "Save what the open panel edits", () =>
      mode.isEditingGeometry ? saveGeometry() : saveTracks(),
    ),
    saveTracks: defineEdit([], "Save the tracks as CSV", saveTracks),
    saveGeometry: defineEdit([], "Save the lines and zones, for --geometry", saveGeometry),
  },
};
