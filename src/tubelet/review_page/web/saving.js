// Saves the tracks or the geometry as a download.

import { createCsv } from "review/csv.js";
import { $, createElement, showToast } from "review/dom.js";
import { geometry } from "review/geometry.js";
import { payload } from "review/payload.js";
import { project } from "review/project.js";
import { findReviewedRows } from "review/reviewed.js";

/** Browsers rename a download whose name is taken, and a command would then read an old file. */
function formatTimestamp() {
  const localTime = new Date(Date.now() - new Date().getTimezoneOffset() * 60_000);
  return localTime.toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-");
}

function downloadBlob(blob, fileName) {
  const href = URL.createObjectURL(blob);
  Object.assign(createElement("a", ""), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export async function saveTracks() {
  const [stem, edits] = [`${payload.tracksStem}-reviewed-${formatTimestamp()}`, [...project.edits]];
  const showProgress = (fraction) => showToast(`Saving: ${Math.round(100 * fraction)}%`);
  const fileName = `${stem}.csv`;
  downloadBlob(await createCsv([...project.tracks.values()], findReviewedRows(), showProgress), fileName);
  project.markSaved(edits);
  const maskNote = payload.masks ? ". CSV holds no masks: `tubelet segment` adds them again" : "";
  showToast(`Saving ${fileName} to your downloads${maskNote}`);
  if (!payload.followCommand || !edits.some(({ kind }) => kind === "draw")) return;
  $("#saved-name").textContent = fileName;
  $("#follow-command").textContent = `${payload.followCommand} --tracks ${fileName} -o ${stem}-followed.csv`;
  $("#follow").showModal();
}

export function saveGeometry() {
  const fileName = `${payload.video.stem}-geometry-${formatTimestamp()}.json`;
  downloadBlob(new Blob([geometry.formatFile()], { type: "application/json" }), fileName);
  geometry.markSaved();
  $("#geometry-usage").textContent = `--geometry ${fileName}`;
  showToast(`Saving ${fileName} to your downloads`);
}

$("#copy").onclick = async () => {
  await navigator.clipboard.writeText($("#follow-command").textContent);
  showToast("Copied");
};
