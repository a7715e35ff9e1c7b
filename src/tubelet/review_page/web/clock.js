// Converts between frame indices and seconds, by the video's own timestamps.

import { findLastAtMost } from "review/math.js";
import { payload, unpackColumn } from "review/payload.js";

export const times = await unpackColumn(payload.times, Float64Array);
export const lastFrame = times.length - 1;
export const duration = lastFrame ? 2 * times[lastFrame] - times[lastFrame - 1] : 0.04;

export const getEndTime = (frame) => times[frame + 1] ?? duration;

export const findFrameAt = (time) => Math.max(0, findLastAtMost(time, times.length, (i) => times[i]));

/** Browsers round timestamps, so a reported one may lie just before the true one. */
export function findNearestFrame(time) {
  const frame = findFrameAt(time);
  return frame < lastFrame && times[frame + 1] - time < time - times[frame] ? frame + 1 : frame;
}

/** A time that no rounding moves into another frame. */
export const getSeekTime = (frame) => times[frame] + Math.min((getEndTime(frame) - times[frame]) / 2, 0.01);

export function formatTime(time, decimals = 2) {
  const rounded = Number(time.toFixed(decimals));
  const seconds = (rounded % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  const minutes = Math.floor(rounded / 60);
  if (minutes < 60) return `${minutes}:${seconds}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${seconds}`;
}

export const formatFrameRange = ({ firstFrame, lastFrame }) =>
  `${formatTime(times[firstFrame], 1)} to ${formatTime(getEndTime(lastFrame), 1)}`;
