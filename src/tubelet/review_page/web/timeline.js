// One bar for each track, under a ruler that marks the open issues.

import { duration, findFrameAt, formatTime, getEndTime, times } from "review/clock.js";
import { $, getLocalPoint, getThemeColor, getWheelDelta, resetContext, trackDrag, watchChanges } from "review/dom.js";
import { isOpen, issues, showIssue } from "review/issues.js";
import { assignLanes } from "review/lanes.js";
import { clamp, findMinimum } from "review/math.js";
import { mode } from "review/mode.js";
import { player } from "review/player.js";
import { project } from "review/project.js";
import { selection } from "review/selection.js";

const [canvas, scroller, playhead] = [$("#bars"), $("#lanes"), $("#playhead")];
const [TEXT_COLOR, BORDER_COLOR, PANEL_COLOR, ISSUE_COLOR] = ["muted", "border", "panel", "warning"].map(getThemeColor);
const [RULER_HEIGHT, MARGIN] = [26, 12];
const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400];

let lanes = [];
let [viewStart, viewDuration] = [0, duration]; // in seconds

const getPixelsPerSecond = () => (canvas.clientWidth - 2 * MARGIN) / viewDuration;
const convertTimeToX = (time) => MARGIN + (time - viewStart) * getPixelsPerSecond();
const convertXToTime = (x) => viewStart + (x - MARGIN) / getPixelsPerSecond();
const getLaneHeight = () => clamp(Math.floor((scroller.clientHeight - RULER_HEIGHT - 4) / lanes.length), 13, 22);

function drawTimeline() {
  const [laneHeight, width, height] = [getLaneHeight(), canvas.clientWidth, canvas.clientHeight];
  $("#lanes-height").style.height = `${Math.max(RULER_HEIGHT + 4 + lanes.length * laneHeight - height, 0)}px`;
  const context = resetContext(canvas);
  const [scale, top] = [getPixelsPerSecond(), RULER_HEIGHT + 3 - scroller.scrollTop];
  const toX = (time) => clamp(MARGIN + (time - viewStart) * scale, -2, width + 2);
  lanes.forEach((lane, index) => {
    const y = top + index * laneHeight;
    if (y + laneHeight > RULER_HEIGHT && y < height) for (const track of lane) drawBar(context, track, toX, y, laneHeight - 2);
  });
  context.globalAlpha = 1;
  drawRuler(context, toX, width);
  movePlayhead();
}

function drawBar(context, track, toX, y, height) {
  const [left, right] = [toX(times[track.firstFrame]), toX(getEndTime(track.lastFrame))];
  if (left === right) return;
  const [isSelected, width] = [selection.has(track), Math.max(right - left, 1)];
  const alpha = isSelected || !selection.track ? 1 : 0.7;
  Object.assign(context, { fillStyle: track.color, globalAlpha: alpha });
  if (width < 24) {
    context.fillRect(left, y, width, height);
  } else {
    context.fillRect(left, y + height - 1, width, 1);
    for (const { firstFrame, lastFrame, isObserved } of track.segments) {
      const [from, to] = [Math.round(toX(times[firstFrame])), Math.round(toX(getEndTime(lastFrame)))];
      if (from === to) continue;
      context.globalAlpha = isObserved ? alpha : alpha * 0.4;
      context.fillRect(from, y, to - from, height);
    }
    context.globalAlpha = 1;
    drawName(context, track, Math.max(left, 0), right, y, height);
  }
  if (!isSelected) return;
  Object.assign(context, { strokeStyle: "#fff", lineWidth: 1.5 });
  context.strokeRect(left, y, width, height);
}

/** On an opaque background, as dark text is illegible where the bar is translucent. */
function drawName(context, track, left, right, y, height) {
  const measureWidth = (text) => context.measureText(text).width + 8;
  const text = [track.name, `${track.id}`].find((name) => left + measureWidth(name) <= right);
  if (!text) return;
  context.fillRect(left, y, measureWidth(text), height);
  context.fillStyle = track.textColor;
  context.fillText(text, left + 4, y + height / 2 + 1);
}

function drawRuler(context, toX, width) {
  context.fillStyle = PANEL_COLOR;
  context.fillRect(0, 0, width, RULER_HEIGHT);
  context.fillStyle = BORDER_COLOR;
  context.fillRect(0, RULER_HEIGHT - 1, width, 1);
  const tick = TICK_SECONDS.find((seconds) => seconds * getPixelsPerSecond() > 70) ?? viewDuration;
  Object.assign(context, { font: "11px system-ui, sans-serif", fillStyle: TEXT_COLOR });
  for (let k = Math.ceil(viewStart / tick); toX(k * tick) < width - 45; k++) {
    context.fillRect(Math.round(toX(k * tick)), 4, 1, 10);
    context.fillText(formatTime(k * tick, tick < 1 ? 1 : 0), toX(k * tick) + 5, 10);
  }
  // Only the issue of highest weight within each 8 pixels gets a marker.
  const markedBins = new Set();
  context.fillStyle = ISSUE_COLOR;
  for (const issue of issues) {
    const x = toX(times[issue.frame]);
    if (x < 0 || x > width || markedBins.has(x >> 3) || !isOpen(issue)) continue;
    markedBins.add(x >> 3);
    context.globalAlpha = 0.25 + 0.75 * issue.weight;
    context.beginPath();
    for (const [dx, y] of [[-4, RULER_HEIGHT - 8], [4, RULER_HEIGHT - 8], [0, RULER_HEIGHT - 1]]) context.lineTo(x + dx, y);
    context.fill();
  }
}

function movePlayhead() {
  playhead.style.translate = `${convertTimeToX(times[player.frame])}px`;
}

function setView(newStart, newDuration = viewDuration) {
  viewDuration = newDuration;
  viewStart = clamp(newStart, 0, duration - viewDuration);
  drawTimeline();
}

export function zoomTimeline(factor, pivot = times[player.frame]) {
  const newDuration = clamp(viewDuration / factor, Math.min(1, duration), duration);
  setView(pivot - ((pivot - viewStart) * newDuration) / viewDuration, newDuration);
}

function findTrackAt([x, y]) {
  const lane = y > RULER_HEIGHT ? lanes[Math.floor((y - RULER_HEIGHT - 2 + scroller.scrollTop) / getLaneHeight())] : [];
  const measureDistance = ({ firstFrame, lastFrame }) => Math.max(convertTimeToX(times[firstFrame]) - x, x - convertTimeToX(getEndTime(lastFrame)), 0);
  const nearest = findMinimum(lane ?? [], measureDistance);
  return nearest && measureDistance(nearest) < 4 ? nearest : undefined;
}

function findIssueAt([x, y]) {
  if (y < RULER_HEIGHT - 10 || y > RULER_HEIGHT) return undefined;
  const [minTime, maxTime] = [convertXToTime(x - 5), convertXToTime(x + 5)];
  return issues.find((issue) => minTime < times[issue.frame] && times[issue.frame] < maxTime && isOpen(issue));
}

canvas.onpointerdown = (downEvent) => {
  const seekToPointer = (event) => player.seekTo(findFrameAt(convertXToTime(getLocalPoint(canvas, event)[0])));
  const point = getLocalPoint(canvas, downEvent);
  const [track, issue] = [findTrackAt(point), findIssueAt(point)];
  const onClick = () => {
    if (issue && !mode.tool) return showIssue(issue);
    const isSecondTrack = track && (downEvent.shiftKey || mode.tool?.type === "pick");
    if (track) mode.clickTrack(track, downEvent);
    if (!isSecondTrack) seekToPointer(downEvent);
  };
  trackDrag(downEvent, { onMove: seekToPointer, onClick });
};

canvas.onpointermove = (event) => {
  const point = getLocalPoint(canvas, event);
  canvas.title = findIssueAt(point)?.detail ?? findTrackAt(point)?.name ?? "";
  canvas.style.cursor = canvas.title ? "pointer" : "";
};

canvas.onwheel = (event) => {
  const [x, y] = getLocalPoint(canvas, event);
  const isHorizontal = Math.abs(event.deltaX) > Math.abs(event.deltaY);
  if (isHorizontal || event.shiftKey) {
    setView(viewStart + (isHorizontal ? event.deltaX : getWheelDelta(event)) / getPixelsPerSecond());
  } else if (event.ctrlKey || y < RULER_HEIGHT || scroller.scrollHeight <= scroller.clientHeight) {
    zoomTimeline(Math.exp(-getWheelDelta(event) / 300), convertXToTime(x));
  } else return;
  event.preventDefault();
};

scroller.onscroll = drawTimeline;
new ResizeObserver(drawTimeline).observe(scroller);

watchChanges([project], () => {
  lanes = assignLanes(project.tracks.values(), lanes);
  drawTimeline();
});

selection.addEventListener("change", () => {
  const top = lanes.findIndex((lane) => lane.includes(selection.track)) * getLaneHeight();
  const minScrollTop = top + getLaneHeight() + RULER_HEIGHT + 4 - scroller.clientHeight;
  if (top >= 0) scroller.scrollTop = clamp(scroller.scrollTop, minScrollTop, top);
  drawTimeline();
});

let previousTime;
player.addEventListener("change", () => {
  const time = times[player.frame];
  const hasLeftView = time !== previousTime && (time < viewStart || time > viewStart + viewDuration);
  previousTime = time;
  if (hasLeftView) setView(time - viewDuration * (player.isPlaying ? 0.1 : 0.5));
  else movePlayhead();
});
