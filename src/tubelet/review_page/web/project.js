// The tracks as edited so far, with undo. The edit log is stored in the browser and replayed.

import { Observable } from "review/dom.js";
import { EDITS } from "review/edits.js";
import { EDITS_KEY, readEdits, writeEdits } from "review/storage.js";
import { originalTracks } from "review/track.js";

class Project extends Observable {
  tracks = new Map(originalTracks.map((track) => [track.id, track]));
  edits = [];
  undoneEdits = [];
  savedEditCount = 0; // the edits in the last saved file; -1 if undo and redo cannot reach that state
  isStored = true; // false if the browser refused to store the latest state
  #replacedTracks = []; // for each edit: the ids that it changed, with their previous tracks

  constructor() {
    super();
    this.#restore();
    addEventListener("storage", ({ key }) => key === EDITS_KEY && this.#restore()); // from another tab
  }

  get isSaved() {
    return this.edits.length === this.savedEditCount;
  }

  /** Above every id of the input file, so that a deleted track's id never names another object. */
  get newId() {
    return this.tracks.keys().reduce((a, b) => Math.max(a, b, 0), originalTracks.at(-1)?.id ?? 0) + 1;
  }

  /** Each track that has a box on `frame`, with that box's row. */
  findBoxes(frame) {
    const boxes = [];
    for (const track of this.tracks.values()) {
      const row = track.findRow(frame);
      if (row !== undefined) boxes.push({ track, row });
    }
    return boxes;
  }

  addEdit(edit) {
    if (this.savedEditCount > this.edits.length) this.savedEditCount = -1;
    this.#apply(edit);
    this.undoneEdits = [];
    this.#store();
  }

  undo() {
    this.undoneEdits.push(this.#revert());
    this.#store();
    return this.undoneEdits.at(-1);
  }

  redo() {
    this.#apply(this.undoneEdits.pop());
    this.#store();
    return this.edits.at(-1);
  }

  /** `savedEdits` is a copy of `edits` from the start of saving, during which they may change. */
  markSaved(savedEdits) {
    const isPrefix = savedEdits.every((edit, index) => edit === this.edits[index]);
    this.savedEditCount = isPrefix ? savedEdits.length : -1;
    this.#store();
  }

  #apply(edit) {
    const changedTracks = EDITS[edit.kind](this.tracks, edit);
    this.edits.push(edit);
    this.#replacedTracks.push(changedTracks.map(({ id }) => [id, this.tracks.get(id)]));
    for (const track of changedTracks) this.#setTrack(track.id, track);
  }

  #revert() {
    for (const [id, track] of this.#replacedTracks.pop()) this.#setTrack(id, track);
    return this.edits.pop();
  }

  #setTrack(id, track) {
    if (track?.rows.length) this.tracks.set(id, track);
    else this.tracks.delete(id);
  }

  #store() {
    this.isStored = writeEdits(this);
    this.notifyChange();
  }

  #restore() {
    const { edits, undoneEdits, savedEditCount } = readEdits();
    while (this.edits.length) this.#revert();
    for (const edit of edits) this.#apply(edit);
    Object.assign(this, { undoneEdits, savedEditCount });
    this.notifyChange();
  }
}

export const project = new Project();
