// Opens the video, after checking that it is the one that the page was made for.

import { duration, formatTime, lastFrame, times } from "review/clock.js";
import { $ } from "review/dom.js";
import { payload } from "review/payload.js";
import { player } from "review/player.js";

const DURATION_TOLERANCE = 0.5; // seconds
const ASPECT_TOLERANCE = 0.03; // a proxy's odd side gains a pixel
const { url, width, height, pixelAspect, containerSeconds, byteCount, sample } = payload.video;
const expectedName = decodeURIComponent(url);

function showProblem(title, detail) {
  $("#missing").hidden = false;
  $("#missing h2").textContent = title;
  $("#missing p").textContent = detail;
}

function openVideo(source) {
  $("#missing").hidden = true;
  player.video.src = source;
}

const reportLoadError = () => showProblem("The video can't be opened", `This page looked for it at ${expectedName}.`);

/** A page cannot read the bytes of a file: URL, so only its size and duration are compared. */
function hasExpectedMetadata({ videoWidth, videoHeight, duration: seconds }) {
  // Browsers apply the pixel aspect ratio to one side, and keep the other.
  const hasSide = Math.abs(videoWidth - width) <= 1 || Math.abs(videoHeight - height) <= 1;
  const aspectError = Math.abs(videoWidth / videoHeight / ((width * pixelAspect) / height) - 1);
  const isTooShort = seconds < times[lastFrame] - DURATION_TOLERANCE;
  const isTooLong = Number.isFinite(seconds) && seconds > Math.max(containerSeconds, duration) + DURATION_TOLERANCE;
  return hasSide && aspectError < ASPECT_TOLERANCE && !isTooShort && !isTooLong;
}

async function hasExpectedBytes(file) {
  const start = Math.floor(byteCount / 2);
  const bytes = await file.slice(start, start + Uint8Array.fromBase64(sample).length).bytes();
  return file.size === byteCount && bytes.toBase64() === sample;
}

const probe = Object.assign(document.createElement("video"), { preload: "metadata", src: url });
probe.onerror = player.video.onerror = reportLoadError;
probe.onloadedmetadata = () => {
  const actual = `${probe.videoWidth} × ${probe.videoHeight} and ${formatTime(probe.duration, 1)} long`;
  const expected = `${width} × ${height} and ${formatTime(duration, 1)} long`;
  if (hasExpectedMetadata(probe)) openVideo(url);
  else showProblem("This is another video", `${expectedName} is ${actual}, but the tracks' video is ${expected}.`);
  probe.removeAttribute("src");
  probe.load(); // releases the decoder
};

$("#missing input").onchange = async ({ target: { files: [file] } }) => {
  if (!file) return;
  if (await hasExpectedBytes(file)) return openVideo(URL.createObjectURL(file));
  const advice = "For a converted copy, run tubelet review with that copy.";
  showProblem("This is another video", `${file.name} differs from ${expectedName}, which this page was made for. ${advice}`);
};
