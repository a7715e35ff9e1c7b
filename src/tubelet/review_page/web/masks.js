// Decodes and draws the instance masks, which are COCO's compressed run-length strings.

import { inflateBytes, payload, unpackColumn } from "review/payload.js";
import { getBox, getOriginRow } from "review/rows.js";
import { viewport } from "review/viewport.js";

const FILL_ALPHA = 100;
const counts = payload.masks && (await inflateBytes(payload.masks.bytes));
const endOffsets = payload.masks && (await unpackColumn(payload.masks.endOffsets, Uint32Array));

/** Lengths are signed 5-bit varints, and from the fourth on are deltas to the second-last one. */
function decodeRunLengths(bytes) {
  const lengths = [];
  let [value, weight] = [0, 1];
  for (const byte of bytes) {
    const digit = byte - 48;
    value += (digit & 31) * weight;
    weight *= 32;
    if (digit & 32) continue;
    lengths.push(value - (digit & 16 ? weight : 0) + (lengths.length > 2 ? lengths.at(-2) : 0));
    [value, weight] = [0, 1];
  }
  return lengths;
}

/** The foreground as vertical spans [x, top, bottom]. Runs are in column-major order. */
function decodeSpans(bytes) {
  const [spans, { height }] = [[], payload.masks];
  let stop = 0;
  decodeRunLengths(bytes).forEach((length, index) => {
    const start = stop;
    stop += length;
    if (index % 2 === 0 || !length) return;
    for (let x = Math.floor(start / height); x * height < stop; x++) {
      spans.push([x, Math.max(start - x * height, 0), Math.min(stop - x * height, height)]);
    }
  });
  return spans;
}

/** Fills the mask of `row`, unless it has none or the user has moved its box. */
export function drawMask(context, row, color) {
  const origin = getOriginRow(row);
  if (!counts || origin === undefined || getBox(row).some((side, i) => side !== getBox(origin)[i])) return;
  const spans = decodeSpans(counts.subarray(endOffsets[origin - 1] ?? 0, endOffsets[origin]));
  if (!spans.length) return;
  const [left, right] = [spans[0][0], spans.at(-1)[0] + 1];
  const top = spans.reduce((min, span) => Math.min(min, span[1]), Infinity);
  const bottom = spans.reduce((max, span) => Math.max(max, span[2]), 0);
  const image = new ImageData(right - left, bottom - top);
  const pixels = new Uint32Array(image.data.buffer);
  const [pixel] = new Uint32Array(Uint8Array.of(...Uint8Array.fromHex(color.slice(1)), FILL_ALPHA).buffer);
  for (const [x, start, stop] of spans) {
    for (let y = start; y < stop; y++) pixels[(y - top) * image.width + x - left] = pixel;
  }
  const layer = new OffscreenCanvas(image.width, image.height);
  layer.getContext("2d").putImageData(image, 0, 0);
  const [x1, y1, x2, y2] = viewport.toScreen([left, top, right, bottom]);
  context.drawImage(layer, x1, y1, x2 - x1, y2 - y1);
}
