// Draws the masks, boxes, lines and zones over the image.

import { findFrameAt, times } from "review/clock.js";
import { $, resetContext, watchChanges } from "review/dom.js";
import { geometry } from "review/geometry.js";
import { drawMask } from "review/masks.js";
import { clamp, findMinimum } from "review/math.js";
import { mode } from "review/mode.js";
import { payload } from "review/payload.js";
import { player } from "review/player.js";
import { project } from "review/project.js";
import { columns, getBox, isObserved, Source } from "review/rows.js";
import { selection } from "review/selection.js";
import { viewport } from "review/viewport.js";

const canvas = $("#overlay");
const TRAIL_SECONDS = 2;
const MAX_NEAREST_BOX_SECONDS = 5;
const LABEL_HEIGHT = 16;
const SHAPE_COLORS = { line: "#ffe600", zone: "#ffffff" };

export const overlay = { isHidden: false, hoveredTrack: undefined, draw: drawOverlay };

function drawOverlay() {
  const context = resetContext(canvas);
  const { draft, isEditingGeometry } = mode;
  if (!overlay.isHidden && !isEditingGeometry) drawShapes(context, 0.5);
  if (!overlay.isHidden) drawTracks(context);
  if (isEditingGeometry) drawShapes(context, 1);
  context.globalAlpha = 1;
  if (draft?.points) drawShape(context, draft);
  if (draft?.box) drawBox(context, viewport.toScreen(draft.box), draft.track?.color ?? "#fff", 2, []);
}

function drawShapes(context, opacity) {
  context.globalAlpha = opacity;
  geometry.shapes.forEach((shape, index) => index === mode.draft?.shapeIndex || drawShape(context, shape));
  context.globalAlpha = 1;
}

function drawTracks(context) {
  const boxes = project.findBoxes(player.frame).filter(({ track }) => track !== mode.draft?.track);
  boxes.sort((a, b) => selection.has(a.track) - selection.has(b.track));
  for (const { track, row } of boxes) drawMask(context, row, track.color);
  for (const { track, row } of boxes) {
    const isHighlighted = selection.has(track) || track === overlay.hoveredTrack;
    const box = viewport.toScreen(getBox(row));
    context.globalAlpha = (selection.track || mode.isEditingGeometry) && !isHighlighted ? 0.65 : 1;
    if (selection.has(track)) drawTrail(context, track);
    drawBox(context, box, track.color, isHighlighted ? 2.5 : 1.5, isObserved(row) ? [] : [5, 4]);
    drawLabel(context, box, track, formatLabel(track, row, isHighlighted, box));
    if (track !== selection.track || player.isPlaying) continue;
    drawHandles(context, [box[0], box[2]].flatMap((x) => [[x, box[1]], [x, box[3]]]));
  }
  for (const track of [selection.track, selection.other]) {
    if (track && track.findRow(player.frame) === undefined) drawNearestBox(context, track);
  }
}

/** For a selected track without a box on this frame. */
function drawNearestBox(context, track) {
  const nextIndex = track.countRowsBefore(player.frame);
  const getTimeOffset = (row) => times[columns.frame[row]] - times[player.frame];
  const neighbors = track.rows.subarray(Math.max(nextIndex - 1, 0), nextIndex + 1);
  const row = findMinimum(neighbors, (neighbor) => Math.abs(getTimeOffset(neighbor)));
  const seconds = getTimeOffset(row);
  if (Math.abs(seconds) > MAX_NEAREST_BOX_SECONDS) return;
  const box = viewport.toScreen(getBox(row));
  const text = `${track.id} · ${Math.abs(seconds).toFixed(1)} s ${seconds < 0 ? "ago" : "later"}`;
  context.globalAlpha = 0.8;
  drawBox(context, box, track.color, 1.5, [2, 3]);
  drawLabel(context, box.with(1, box[3] + LABEL_HEIGHT), track, text);
}

function formatLabel(track, row, isHighlighted, [x1, , x2]) {
  const name = `${track.getRowLabel(row).slice(0, 40)} ${track.id}`;
  if (!isHighlighted) return x2 - x1 < 50 ? `${track.id}` : name;
  const source = columns.source[row];
  const hasScore = isObserved(row) && source !== Source.drawn;
  return `${name} · ${hasScore ? columns.score[row].toFixed(2) : payload.sources[source]}`;
}

/** Strokes the current path over a dark border, which keeps it visible on any background. */
function strokeWithBorder(context, color, width) {
  for (const [strokeStyle, lineWidth] of [["#0006", width + 2], [color, width]]) {
    Object.assign(context, { strokeStyle, lineWidth });
    context.stroke();
  }
}

function drawBox(context, [x1, y1, x2, y2], color, width, dashPattern) {
  context.setLineDash(dashPattern);
  context.beginPath();
  context.rect(x1, y1, x2 - x1, y2 - y1);
  strokeWithBorder(context, color, width);
  context.setLineDash([]);
}

function drawShape(context, { type, name, points }) {
  const [vertices, color] = [points.map((point) => viewport.toScreen(point)), SHAPE_COLORS[type]];
  context.beginPath();
  for (const vertex of vertices) context.lineTo(...vertex);
  if (type === "zone") {
    context.closePath();
    context.fillStyle = "#ffffff22";
    context.fill("evenodd");
  }
  strokeWithBorder(context, color, 2);
  const anchor = findMinimum(vertices, ([x, y]) => x + y);
  if (name) drawLabel(context, [...anchor, ...anchor], { color, textColor: "#0d0f13" }, name.slice(0, 40));
  if (mode.isEditingGeometry) drawHandles(context, vertices);
}

function drawLabel(context, [x1, y1, x2, y2], { color, textColor }, text) {
  if (x2 < 0 || y2 < 0 || x1 > canvas.clientWidth) return;
  const width = context.measureText(text).width + 8;
  const [x, y] = [clamp(x1 - 1, 0, canvas.clientWidth - width), Math.max(y1 - LABEL_HEIGHT, 0)];
  context.fillStyle = color;
  context.beginPath();
  context.roundRect(x, y, width, LABEL_HEIGHT, [3, 3, 0, 0]);
  context.fill();
  context.fillStyle = textColor;
  context.fillText(text, x + 4, y + LABEL_HEIGHT / 2 + 1);
}

function drawHandles(context, points) {
  Object.assign(context, { fillStyle: "#fff", strokeStyle: "#000", lineWidth: 1 });
  context.beginPath();
  for (const [x, y] of points) context.rect(x - 3, y - 3, 6, 6);
  context.fill();
  context.stroke();
}

/** The trajectory of the box's bottom center: solid in the past, and dotted in the future. */
function drawTrail(context, track) {
  Object.assign(context, { strokeStyle: track.color, lineWidth: 2, lineJoin: "round" });
  for (const [seconds, dashPattern] of [[-TRAIL_SECONDS, []], [TRAIL_SECONDS, [2, 4]]]) {
    const frames = [player.frame, findFrameAt(times[player.frame] + seconds)].sort((a, b) => a - b);
    context.setLineDash(dashPattern);
    context.beginPath();
    for (const row of track.sliceRows(...frames)) {
      const [x1, , x2, y2] = viewport.toScreen(getBox(row));
      context.lineTo((x1 + x2) / 2, y2);
    }
    context.stroke();
  }
}

watchChanges([player, project, selection, viewport, geometry, mode], drawOverlay);
