// The format of the page's localStorage entries. Users keep their work in them, so every key and
// field that a release has written must stay readable.

import { payload } from "review/payload.js";

export const EDITS_KEY = `tubelet-review-1-${payload.editsFingerprint}`;
export const GEOMETRY_KEY = `tubelet-geometry-1-${payload.geometryFingerprint}`;

// Each property of an edit, and its stored name.
const EDIT_FIELDS = Object.entries({
  kind: "kind",
  description: "note",
  id: "id",
  otherId: "other",
  newId: "newId",
  frame: "frame",
  box: "box",
  label: "label",
  issueKey: "place",
});

const encodeEdit = (edit) => Object.fromEntries(EDIT_FIELDS.map(([name, storedName]) => [storedName, edit[name]]));
const decodeEdit = (stored) => Object.fromEntries(EDIT_FIELDS.map(([name, storedName]) => [name, stored[storedName]]));

/** Returns null if the entry is absent, or storage is disabled. */
function readEntry(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

/** Returns false if storage is full or disabled. */
function writeEntry(key, value) {
  try {
    localStorage.setItem(key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

export function readEdits() {
  const { done = [], undone = [], saved = 0 } = readEntry(EDITS_KEY) ?? {};
  return { edits: done.map(decodeEdit), undoneEdits: undone.map(decodeEdit), savedEditCount: saved };
}

export const writeEdits = ({ edits, undoneEdits, savedEditCount }) =>
  writeEntry(EDITS_KEY, { done: edits.map(encodeEdit), undone: undoneEdits.map(encodeEdit), saved: savedEditCount });

const copyShape = ({ type, name, points }) => ({ type, name, points });

export function readGeometry() {
  const { shapes = payload.shapes, saved = payload.shapes } = readEntry(GEOMETRY_KEY) ?? {};
  return { shapes: shapes.map(copyShape), savedShapes: saved.map(copyShape) };
}

export const writeGeometry = ({ shapes, savedShapes }) =>
  writeEntry(GEOMETRY_KEY, { shapes: shapes.map(copyShape), saved: savedShapes.map(copyShape) });
