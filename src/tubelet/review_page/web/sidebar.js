// The sidebar's tabs, and its lists of issues and tracks.

import { formatFrameRange, formatTime, getEndTime, times } from "review/clock.js";
import { acceptIssue, showTrack } from "review/commands.js";
import { $, createElement, watchChanges } from "review/dom.js";
import { isOpen, issues, showIssue } from "review/issues.js";
import { locateRow } from "review/lineage.js";
import { mode } from "review/mode.js";
import { project } from "review/project.js";
import { selection } from "review/selection.js";
import { createThumbnail } from "review/thumbnails.js";
import { VirtualList } from "review/virtual_list.js";

function createItem({ thumbnails, title, detail, aside, isSelected, onPress }) {
  const text = createElement("div", "text", createElement("b", "", title), createElement("span", "", detail));
  const node = createElement("div", "item", ...thumbnails, text, createElement("div", "aside", ...aside));
  node.classList.toggle("selected", isSelected);
  // Not `onclick`: committing a typed label renders the list again between press and release.
  const onmousedown = (event) => event.button === 0 && onPress(event);
  return Object.assign(node, { onmousedown, role: "option", ariaSelected: isSelected, title: detail });
}

const issueList = new VirtualList($("#issues .list"), 62, (issue) => {
  const meter = createElement("i", "meter");
  meter.style.setProperty("--fraction", issue.weight);
  const node = createItem({
    thumbnails: issue.rows.map((row) => createThumbnail(row, locateRow(row)?.track.color ?? "gray")),
    title: issue.title,
    detail: issue.detail,
    aside: [formatTime(times[issue.frame], 1), isOpen(issue) ? meter : createElement("i", "check", "✓")],
    isSelected: issue === selection.issue,
    onPress: ({ detail: clickCount }) =>
      clickCount === 2 && issue === selection.issue ? acceptIssue(issue) : showIssue(issue),
  });
  node.classList.toggle("closed", !isOpen(issue));
  return node;
});

const getDuration = (track) => getEndTime(track.lastFrame) - times[track.firstFrame];

const trackList = new VirtualList($("#tracks .list"), 54, (track) =>
  createItem({
    thumbnails: [createThumbnail(track.middleRow, track.color)],
    title: track.name,
    detail: formatFrameRange(track),
    aside: [`${getDuration(track).toFixed(1)} s`],
    isSelected: selection.has(track),
    onPress(event) {
      const isSecondTrack = event.shiftKey || mode.tool?.type === "pick";
      mode.clickTrack(track, event);
      if (!isSecondTrack) showTrack(track);
    },
  }),
);

const COMPARATORS = {
  start: (a, b) => a.firstFrame - b.firstFrame || a.id - b.id,
  shortest: (a, b) => getDuration(a) - getDuration(b),
  longest: (a, b) => getDuration(b) - getDuration(a),
};

function renderTrackList() {
  const query = $("#search").value.trim().toLowerCase();
  const matchesQuery = ({ id, label }) => `${id}` === query || label.toLowerCase().includes(query);
  trackList.render(project.tracks.values().filter(matchesQuery).toArray().sort(COMPARATORS[$("#order").value]));
}

const tabs = document.querySelectorAll("[role=tab]");
for (const tab of tabs) tab.onclick = () => mode.openPanel(tab.dataset.panel);
mode.openPanel(issues.length ? "issues" : "tracks");
$("#search").oninput = $("#order").oninput = renderTrackList;

watchChanges([mode], () => {
  for (const tab of tabs) {
    tab.ariaSelected = tab.dataset.panel === mode.panel;
    $(`#${tab.dataset.panel}`).hidden = tab.dataset.panel !== mode.panel;
  }
  $("#inspector").hidden = mode.isEditingGeometry;
});

watchChanges([project], () => {
  $("#open-count").textContent = issues.filter(isOpen).length.toLocaleString("en");
  $("#track-count").textContent = project.tracks.size.toLocaleString("en");
  issueList.render(issues);
  renderTrackList();
});

watchChanges([selection], () => {
  if (selection.issue) mode.openPanel("issues");
  else if (selection.track && mode.isEditingGeometry) mode.openPanel("tracks");
  issueList.scrollTo(selection.issue);
  trackList.scrollTo(selection.other ?? selection.track);
  issueList.render();
  trackList.render();
});
