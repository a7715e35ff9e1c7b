// The counting lines and zones, with undo. A shape is an immutable { type, name, points }.

import { Observable } from "review/dom.js";
import { payload } from "review/payload.js";
import { GEOMETRY_KEY, readGeometry, writeGeometry } from "review/storage.js";

class Geometry extends Observable {
  shapes;
  savedShapes;
  undoStack; // of earlier values of `shapes`
  redoStack;
  isStored = true; // false if the browser refused to store the latest state

  constructor() {
    super();
    this.#restore();
    addEventListener("storage", ({ key }) => key === GEOMETRY_KEY && this.#restore()); // from another tab
  }

  get isSaved() {
    return JSON.stringify(this.shapes) === JSON.stringify(this.savedShapes);
  }

  addShape(type, points) {
    this.#commit([...this.shapes, { type, name: this.#makeUniqueName(type, 1), points }]);
  }

  removeShape(index) {
    this.#commit(this.shapes.toSpliced(index, 1));
  }

  setPoints(index, points) {
    this.#commit(this.shapes.with(index, { ...this.shapes[index], points }));
  }

  renameShape(index, name) {
    if (!name || name === this.shapes[index].name) return;
    this.#commit(this.shapes.with(index, { ...this.shapes[index], name: this.#makeUniqueName(name) }));
  }

  undo() {
    this.redoStack.push(this.shapes);
    this.#store(this.undoStack.pop());
  }

  redo() {
    this.undoStack.push(this.shapes);
    this.#store(this.redoStack.pop());
  }

  markSaved() {
    this.savedShapes = this.shapes;
    this.#store(this.shapes);
  }

  /** The JSON that analytics/geometry.py reads, with one shape on each line. */
  formatFile() {
    const formatShapes = (type) =>
      this.shapes
        .filter((shape) => shape.type === type)
        .map(({ name, points }) => `\n    ${JSON.stringify(name)}: ${JSON.stringify(points)}`);
    const { width, height } = payload.video;
    return `{\n  "width": ${width},\n  "height": ${height},
  "lines": {${formatShapes("line")}\n  },\n  "zones": {${formatShapes("zone")}\n  }\n}\n`;
  }

  #makeUniqueName(stem, ordinal) {
    const name = ordinal ? `${stem} ${ordinal}` : stem;
    return this.shapes.some((shape) => shape.name === name) ? this.#makeUniqueName(stem, (ordinal ?? 1) + 1) : name;
  }

  #commit(shapes) {
    this.undoStack.push(this.shapes);
    this.redoStack = [];
    this.#store(shapes);
  }

  #store(shapes) {
    this.shapes = shapes;
    this.isStored = writeGeometry(this);
    this.notifyChange();
  }

  #restore() {
    Object.assign(this, readGeometry(), { undoStack: [], redoStack: [] });
    this.notifyChange();
  }
}

export const geometry = new Geometry();
