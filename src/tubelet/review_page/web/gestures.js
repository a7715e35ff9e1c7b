// Pointer input on the image: selects, moves, resizes and draws boxes; zooms and pans.

import { setBox } from "review/commands.js";
import { $, getLocalPoint, getWheelDelta, trackDrag } from "review/dom.js";
import { hoverGeometry, pressGeometry } from "review/geometry_gestures.js";
import { computeArea, containsPoint, findMinimum } from "review/math.js";
import { mode } from "review/mode.js";
import { overlay } from "review/overlay.js";
import { player } from "review/player.js";
import { project } from "review/project.js";
import { getBox } from "review/rows.js";
import { selection } from "review/selection.js";
import { clampToFrame, GRAB_RADIUS, viewport } from "review/viewport.js";

const canvas = $("#overlay");
const MIN_BOX_SIDE = 2; // video pixels

function findTrackAt(event) {
  const point = viewport.getVideoPoint(event);
  const hits = project.findBoxes(player.frame).filter(({ row }) => containsPoint(getBox(row), point));
  // The second track of a merge often lies under the first, as a duplicate does.
  const candidates = hits.filter(({ track }) => mode.tool?.type !== "pick" || track !== selection.track);
  return findMinimum(candidates, ({ row }) => computeArea(getBox(row)))?.track;
}

/** The box of `track` if the pointer is on it, and which of its four sides a drag would move. */
function findTrackHandle(track, event) {
  const row = track?.findRow(player.frame);
  if (row === undefined) return undefined;
  const [point, box] = [getLocalPoint(canvas, event), viewport.toScreen(getBox(row))];
  if (!containsPoint(box.map((side, i) => side + (i < 2 ? -GRAB_RADIUS : GRAB_RADIUS)), point)) return undefined;
  const isNearSide = box.map((side, i) => {
    const depth = (point[i % 2] - side) * (i < 2 ? 1 : -1);
    return depth < Math.min(GRAB_RADIUS, Math.abs(box[(i + 2) % 4] - side) / 4);
  });
  const direction = [1, 3, 0, 2].map((side) => (isNearSide[side] ? "wnes"[side] : "")).join("");
  const movesSide = direction ? isNearSide : isNearSide.fill(true);
  return { track, box: getBox(row), movesSide, cursor: direction ? `${direction}-resize` : "move" };
}

/** The selected box has priority, so that one behind another can be dragged. */
function findHandle(event) {
  if (event.shiftKey || mode.tool || overlay.isHidden) return undefined;
  return findTrackHandle(selection.track, event) ?? findTrackHandle(findTrackAt(event), event);
}

function computeDraggedBox(handle, start, end) {
  const [x1, y1, x2, y2] = handle
    ? handle.box.map((side, i) => side + (handle.movesSide[i] ? end[i % 2] - start[i % 2] : 0))
    : clampToFrame([...start, ...end]);
  const box = [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
  return box.map((side) => Math.round(side * 100) / 100);
}

function pressBoxes(downEvent) {
  const [handle, start, { tool }] = [findHandle(downEvent), viewport.getVideoPoint(downEvent), mode];
  const isForSelectedTrack = tool ? tool.trackId !== undefined : downEvent.shiftKey;
  const id = (handle?.track ?? (isForSelectedTrack ? selection.track : undefined))?.id;
  let hasStarted = false;
  player.pauseAt(player.frame);
  trackDrag(downEvent, {
    onClick: (event) => tool?.type === "box" || mode.clickTrack(findTrackAt(event), event),
    onMove(event) {
      if (tool?.type === "pick" || (hasStarted && !mode.draft)) return; // Escape clears the draft.
      hasStarted = true;
      const track = project.tracks.get(id);
      if (track && track !== selection.track) mode.clickTrack(track, {});
      mode.setDraft({ track, box: computeDraggedBox(handle, start, viewport.getVideoPoint(event)) });
    },
    onDrop() {
      if (!mode.draft) return;
      const { track, box } = mode.draft;
      const [x1, y1, x2, y2] = clampToFrame(box);
      if (Math.min(x2 - x1, y2 - y1) < MIN_BOX_SIDE) return;
      mode.setTool(undefined);
      setBox(track, box);
    },
    onEnd: () => mode.setDraft(undefined),
  });
}

canvas.onpointerdown = (event) => {
  if (event.button !== 0 || event.altKey) {
    trackDrag(event, { onMove: ({ movementX, movementY }) => viewport.pan(movementX, movementY) });
  } else if (mode.isEditingGeometry) pressGeometry(event);
  else pressBoxes(event);
};

canvas.onpointermove = canvas.onpointerleave = (event) => {
  if (event.buttons) return;
  const { isEditingGeometry } = mode;
  const hoveredTrack = event.type === "pointermove" && !isEditingGeometry ? findTrackAt(event) : undefined;
  const toolCursor = mode.tool?.type === "pick" ? "pointer" : "crosshair";
  canvas.style.cursor = isEditingGeometry ? hoverGeometry(event) : (findHandle(event)?.cursor ?? toolCursor);
  if (hoveredTrack === overlay.hoveredTrack) return;
  overlay.hoveredTrack = hoveredTrack;
  overlay.draw();
};

canvas.oncontextmenu = (event) => event.preventDefault();

canvas.onwheel = (event) => {
  event.preventDefault();
  viewport.zoomAt(getLocalPoint(canvas, event), Math.exp(-getWheelDelta(event) / 400));
};
