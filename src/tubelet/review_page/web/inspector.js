// The selected tracks: their labels, and thumbnails of each from start to end.

import { formatFrameRange, formatTime, times } from "review/clock.js";
import { relabelTrack } from "review/commands.js";
import { $, formatCount, watchChanges } from "review/dom.js";
import { payload } from "review/payload.js";
import { player } from "review/player.js";
import { project } from "review/project.js";
import { columns } from "review/rows.js";
import { selection } from "review/selection.js";
import { bindTextField } from "review/text_field.js";
import { createThumbnail } from "review/thumbnails.js";

const THUMBNAIL_COUNT = 8;
const [labelInput, labelMenu] = [$("#label"), $("#label-menu")];

function createFilmstrip(track) {
  const count = Math.min(THUMBNAIL_COUNT, track.rows.length);
  return Array.from({ length: count }, (_, i) => {
    const row = track.rows[Math.round((i * (track.rows.length - 1)) / (count - 1 || 1))];
    return Object.assign(createThumbnail(row, track.color), {
      title: formatTime(times[columns.frame[row]]),
      onclick: () => player.pauseAt(columns.frame[row]),
    });
  });
}

function updateCard(card, track) {
  card.hidden = !track;
  if (!track) return;
  card.style.setProperty("--color", track.color);
  $(".id", card).style.color = track.textColor;
  $(".id", card).textContent = track.id;
  $(".range", card).textContent = formatFrameRange(track);
  $(".range", card).title = formatCount(track.rows.length, "box", "boxes");
  $(".filmstrip", card).replaceChildren(...createFilmstrip(track));
}

function updateLabel() {
  if (!labelField.isPending()) labelInput.value = selection.track?.label ?? "";
}

const labelField = bindTextField(labelInput, {
  getTarget: () => selection.track.id,
  onCommit: (id, label) => project.tracks.has(id) && relabelTrack(id, label),
  onFinish: updateLabel,
});

selection.addEventListener("change", labelField.commit);

watchChanges([project, selection], () => {
  const { track, other } = selection;
  $("#no-selection").hidden = Boolean(track);
  $("#actions").hidden = !track;
  updateCard($("#first"), track);
  updateCard($("#second"), other);
  updateLabel();
  $("#second .label").textContent = other?.label ?? "";
});

watchChanges([project], () => {
  const labels = [...new Set([...project.tracks.values().map((track) => track.label), ...payload.classes])].sort();
  for (const list of [$("#labels"), labelMenu]) list.replaceChildren(...labels.map((label) => new Option(label, label)));
  labelMenu.selectedIndex = -1;
});

labelMenu.onchange = () => relabelTrack(selection.track.id, labelMenu.value);
