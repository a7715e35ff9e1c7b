// Binds keys and buttons to the commands, and updates the header and the transport bar.

import { duration, formatTime, lastFrame, times } from "review/clock.js";
import { COMMANDS } from "review/commands.js";
import { $, createElement, formatCount, showToast, watchChanges } from "review/dom.js";
import { geometry } from "review/geometry.js";
import { mode } from "review/mode.js";
import { payload } from "review/payload.js";
import { player } from "review/player.js";
import { project } from "review/project.js";
import { selection } from "review/selection.js";

const commandsByName = Object.assign({}, ...Object.values(COMMANDS));
const commandsByKey = new Map(
  Object.values(commandsByName).flatMap((command) => command.keys.map((key) => [key, command])),
);
const buttons = document.querySelectorAll("[data-command]");
const KEY_SYMBOLS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };

const formatKey = ({ keys }) => keys[0].replace(/Arrow\w+|Escape/, (name) => KEY_SYMBOLS[name]);

function runCommand(command, isRepeat) {
  if (isRepeat && command.ignoresRepeat) return;
  const reason = command.getUnavailableReason?.();
  if (reason) showToast(reason);
  else command.run();
}

function getKeyName(event) {
  // Symbols are matched as typed, as keyboard layouts differ in which need Shift or AltGr.
  if (/^[^\p{L} ]$/u.test(event.key) && (event.altKey || !(event.ctrlKey || event.metaKey))) return event.key;
  const letter = /^[a-z]$/i.test(event.key) ? event.key.toUpperCase() : event.code.replace("Key", "");
  const modifiers = [(event.ctrlKey || event.metaKey) && "Ctrl", event.altKey && "Alt", event.shiftKey && "Shift"];
  return [...modifiers, event.key.length === 1 ? letter : event.key].filter(Boolean).join("+");
}

addEventListener("keydown", (event) => {
  const command = commandsByKey.get(getKeyName(event));
  const isTyping = event.target.matches("input, select") || $("dialog[open]");
  const activatesButton = event.target.matches("button") && ["Enter", " "].includes(event.key);
  if (!command || activatesButton || (isTyping && command !== commandsByName.save)) return;
  event.preventDefault();
  if (isTyping) event.target.blur();
  runCommand(command, event.repeat);
});

// A clicked button or menu gives up the focus, so that Space still plays.
addEventListener("click", ({ target, detail }) => detail && target.closest("button")?.blur());
addEventListener("change", ({ target }) => target.matches("select") && target.blur());

for (const button of buttons) {
  const command = commandsByName[button.dataset.command];
  button.onclick = ({ detail: clickCount }) => runCommand(command, clickCount > 1);
  button.title = command.keys.length ? `${command.title} (${formatKey(command)})` : command.title;
  if (!button.textContent.trim()) button.ariaLabel = command.title;
}

for (const [group, commands] of Object.entries(COMMANDS)) {
  const lines = Object.values(commands)
    .filter(({ keys }) => keys.length)
    .map((command) => createElement("p", "", createElement("kbd", "", formatKey(command)), command.title));
  $("#keys").append(createElement("section", "", createElement("h3", "", group), ...lines));
}

const frameField = $("#frame");
frameField.max = lastFrame;
frameField.onchange = () => {
  if (frameField.value) player.pauseAt(frameField.valueAsNumber);
  frameField.blur();
};
$("#speed").onchange = ({ target }) => (player.video.playbackRate = Number(target.value));
$("#sound").onchange = ({ target }) => {
  player.video.muted = !target.checked;
  target.blur();
};
$("#duration").textContent = formatTime(duration);
$("#video-name").textContent = payload.video.name;
$("#tracks-name").textContent = payload.tracksName;
document.title = `${payload.video.name} · tubelet review`;

watchChanges([player, project, selection, geometry, mode], () => {
  for (const button of buttons) {
    button.ariaDisabled = Boolean(commandsByName[button.dataset.command].getUnavailableReason?.());
  }
  document.body.classList.toggle("playing", player.isPlaying);
  $("#time").textContent = formatTime(times[player.frame]);
  if (document.activeElement !== frameField) frameField.value = player.frame;
});

watchChanges([mode], () => {
  $("#hint").hidden = !mode.tool;
  $("#hint span").textContent = mode.tool?.hint ?? "";
});

const isAtRisk = () => [project, geometry].some(({ isSaved, isStored }) => !isSaved && !isStored);

watchChanges([project, geometry], () => {
  const describeState = (subject, { isSaved }) => `${subject}, ${isSaved ? "saved" : "not saved"}`;
  const hasEdits = project.edits.length || !project.isSaved;
  const parts = [hasEdits ? describeState(formatCount(project.edits.length, "edit"), project) : "No edits"];
  if (geometry.shapes.length || !geometry.isSaved) parts.push(describeState("lines and zones", geometry));
  if (isAtRisk()) parts.push("browser storage is full or disabled: save before you leave");
  const status = $("#status");
  status.textContent = status.title = parts.join(" · ");
  status.className = isAtRisk() ? "warning" : project.isSaved && geometry.isSaved ? "" : "unsaved";
});

addEventListener("beforeunload", (event) => isAtRisk() && event.preventDefault());
