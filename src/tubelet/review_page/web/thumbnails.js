// Crops of boxes, which a second video element decodes as they become visible.

import { getSeekTime } from "review/clock.js";
import { createElement } from "review/dom.js";
import { payload } from "review/payload.js";
import { player } from "review/player.js";
import { columns, getBox } from "review/rows.js";

const SIDE = 96;
const CACHE_SIZE = 600;

const video = Object.assign(document.createElement("video"), { muted: true, preload: "auto" });
const crops = new Map(); // by row, oldest first
const pendingRows = new Map(); // by canvas
let seekFrame;

export function createThumbnail(row, color) {
  const canvas = Object.assign(createElement("canvas", "thumbnail"), { width: SIDE, height: SIDE });
  canvas.style.setProperty("--color", color);
  canvas.ariaBusy = true;
  pendingRows.set(canvas, row);
  if (pendingRows.size === 1) queueMicrotask(processPending);
  else if (crops.has(row)) paintThumbnail(canvas, row);
  return canvas;
}

function paintThumbnail(canvas, row) {
  canvas.getContext("2d").drawImage(crops.get(row), 0, 0);
  canvas.ariaBusy = false;
  pendingRows.delete(canvas);
}

function cropBox(row) {
  const { width, height, pixelAspect } = payload.video;
  const [x1, y1, x2, y2] = getBox(row);
  const canvas = Object.assign(document.createElement("canvas"), { width: SIDE, height: SIDE });
  const context = canvas.getContext("2d");
  const scale = SIDE / (1.1 * Math.max((x2 - x1) * pixelAspect, y2 - y1, 1));
  context.translate(SIDE / 2, SIDE / 2);
  context.scale(scale * pixelAspect, scale);
  context.translate(-(x1 + x2) / 2, -(y1 + y2) / 2);
  context.drawImage(video, 0, 0, width, height);
  // Dims the context around the box, to identify the object in a crowd.
  context.fillStyle = "#0009";
  context.rect(0, 0, width, height);
  context.rect(x1, y1, x2 - x1, y2 - y1);
  context.fill("evenodd");
  return canvas;
}

function processPending() {
  const isReady = !video.seeking && video.readyState >= video.HAVE_CURRENT_DATA;
  for (const [canvas, row] of pendingRows) {
    if (isReady && columns.frame[row] === seekFrame && !crops.has(row)) crops.set(row, cropBox(row));
    if (crops.has(row)) paintThumbnail(canvas, row);
    else if (!canvas.isConnected) pendingRows.delete(canvas);
  }
  for (const row of crops.keys().take(Math.max(crops.size - CACHE_SIZE, 0))) crops.delete(row);
  // Playback has priority for the decoder.
  if (!isReady || player.isPlaying || !pendingRows.size) return;
  seekFrame = columns.frame[pendingRows.values().next().value];
  video.currentTime = getSeekTime(seekFrame);
}

video.onseeked = video.onloadeddata = processPending;
player.video.addEventListener("pause", processPending);
player.video.addEventListener("loadstart", () => (video.src = player.video.src));
if (player.video.src) video.src = player.video.src; // it may load before this module's imports do
