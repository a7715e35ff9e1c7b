// The list of lines and zones, each with its name and a delete button.

import { $, createElement, formatCount, watchChanges } from "review/dom.js";
import { geometry } from "review/geometry.js";
import { computeDistance } from "review/math.js";
import { bindTextField } from "review/text_field.js";

const list = $("#shapes");

function createItem(index) {
  const input = Object.assign(createElement("input", ""), { ariaLabel: "Name", autocomplete: "off" });
  const onCommit = (_, name) => index < geometry.shapes.length && geometry.renameShape(index, name);
  const field = bindTextField(input, { getTarget: () => index, onCommit, onFinish: updateList });
  const button = createElement("button", "danger", "Delete");
  button.onclick = ({ detail: clickCount }) => clickCount > 1 || geometry.removeShape(index);
  return Object.assign(createElement("p", "shape", input, createElement("span", ""), button), { field });
}

// Items are updated in place: replacing them on blur would swallow the click that caused it.
function updateList() {
  const { shapes } = geometry;
  while (list.children.length > shapes.length) list.lastChild.remove();
  shapes.forEach(({ type, name, points }, index) => {
    const item = list.children[index] ?? list.appendChild(createItem(index));
    if (!item.field.isPending()) $("input", item).value = name;
    $("span", item).textContent =
      type === "line" ? `line, ${computeDistance(...points).toFixed(1)} px` : `zone, ${formatCount(points.length, "vertex", "vertices")}`;
  });
  $("#shape-count").textContent = shapes.length;
}

watchChanges([geometry], updateList);
