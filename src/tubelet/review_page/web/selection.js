// The selected track, and a second one to merge or swap it with.

import { Observable } from "review/dom.js";
import { project } from "review/project.js";

class Selection extends Observable {
  #ids = [];
  issue; // the issue that made this selection, if any

  get track() {
    return project.tracks.get(this.#ids[0]);
  }

  get other() {
    return this.track && project.tracks.get(this.#ids[1]);
  }

  has(track) {
    return track === this.track || track === this.other;
  }

  set(ids, issue) {
    this.#ids = [...new Set(ids)];
    this.issue = issue;
    this.notifyChange();
  }

  setOther(track) {
    this.set([this.track.id, track?.id], this.issue);
  }
}

export const selection = new Selection();
