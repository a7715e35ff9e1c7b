// Pointer input while the geometry panel is open: draws lines and zones, and moves their vertices.

import { showToast, trackDrag } from "review/dom.js";
import { geometry } from "review/geometry.js";
import { computeDistance, findMinimum } from "review/math.js";
import { mode } from "review/mode.js";
import { clampToFrame, GRAB_RADIUS, viewport } from "review/viewport.js";

const getFramePoint = (event) => clampToFrame(viewport.getVideoPoint(event)).map((value) => Math.round(value * 10) / 10);

const measureScreenDistance = (a, b) => computeDistance(viewport.toScreen(a), viewport.toScreen(b));

function findVertex(point) {
  const vertices = geometry.shapes.flatMap(({ points }, shapeIndex) =>
    points.map((vertex, vertexIndex) => ({ shapeIndex, vertexIndex, distance: measureScreenDistance(vertex, point) })),
  );
  return findMinimum(vertices.filter(({ distance }) => distance <= GRAB_RADIUS), ({ distance }) => distance);
}

/** A line needs two distinct points, and a zone three that are not collinear. */
function isValidShape(type, [[x0, y0], ...others]) {
  const offsets = others.map(([x, y]) => [x - x0, y - y0]);
  if (type === "line") return Math.hypot(...offsets[0]) > 0;
  return offsets.some(([ax, ay]) => offsets.some(([bx, by]) => Math.abs(ax * by - ay * bx) > 1));
}

function finishShape(type, points) {
  if (!isValidShape(type, points)) return showToast(`A ${type} needs ${type === "line" ? "two points" : "an area"}`);
  mode.setTool(undefined);
  geometry.addShape(type, points);
}

function addVertex(type, point) {
  const vertices = mode.draft?.vertices ?? [];
  const isNear = (vertex) => vertex && measureScreenDistance(vertex, point) <= GRAB_RADIUS;
  if (isNear(vertices[0]) || isNear(vertices.at(-1))) {
    if (type === "zone" && vertices.length > 2) finishShape(type, vertices);
  } else if (type === "line" && vertices.length) finishShape(type, [vertices[0], point]);
  else mode.setDraft({ type, vertices: [...vertices, point], points: [...vertices, point] });
}

function drawShape(downEvent) {
  const [{ tool }, start] = [mode, getFramePoint(downEvent)];
  const { type } = tool;
  const onClick = (event) => mode.tool === tool && addVertex(type, getFramePoint(event));
  if (mode.draft?.vertices) return trackDrag(downEvent, { onClick, onDrop: onClick });
  const getPoints = (end) => (type === "line" ? [start, end] : [start, [end[0], start[1]], end, [start[0], end[1]]]);
  trackDrag(downEvent, {
    onClick,
    onMove: (event) => mode.tool === tool && mode.setDraft({ type, points: getPoints(getFramePoint(event)) }),
    onDrop(event) {
      if (mode.tool !== tool) return; // Escape was pressed.
      const end = getFramePoint(event);
      mode.setDraft(undefined);
      // A click with an unsteady hand is not a tiny shape.
      if (measureScreenDistance(start, end) <= 2 * GRAB_RADIUS) addVertex(type, start);
      else finishShape(type, getPoints(end));
    },
  });
}

export function pressGeometry(downEvent) {
  if (mode.tool) return drawShape(downEvent);
  const vertex = findVertex(getFramePoint(downEvent));
  if (!vertex) return showToast("Click Add line or Add zone first, or drag a vertex");
  const { shapeIndex, vertexIndex } = vertex;
  const shape = geometry.shapes[shapeIndex];
  trackDrag(downEvent, {
    onMove: (event) => mode.setDraft({ ...shape, shapeIndex, points: shape.points.with(vertexIndex, getFramePoint(event)) }),
    onDrop() {
      if (mode.draft && isValidShape(shape.type, mode.draft.points)) geometry.setPoints(shapeIndex, mode.draft.points);
    },
    onEnd: () => mode.setDraft(undefined),
  });
}

/** Extends the shape in progress to the pointer, and returns the CSS cursor. */
export function hoverGeometry(event) {
  const [point, { draft }] = [getFramePoint(event), mode];
  if (draft?.vertices) mode.setDraft({ ...draft, points: [...draft.vertices, point] });
  return mode.tool ? "crosshair" : findVertex(point) ? "move" : "default";
}
