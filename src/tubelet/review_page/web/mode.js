// What the pointer does: it depends on the open panel, and on the tool that a button started.

import { Observable } from "review/dom.js";
import { selection } from "review/selection.js";

class Mode extends Observable {
  panel;
  tool; // { type, hint, ... } while a tool waits for input
  draft; // the box or shape that is being dragged or drawn

  get isEditingGeometry() {
    return this.panel === "geometry";
  }

  openPanel(panel) {
    if (panel === this.panel) return;
    if (panel === "geometry" || this.isEditingGeometry) this.tool = this.draft = undefined;
    this.panel = panel;
    if (this.isEditingGeometry) selection.set([]);
    this.notifyChange();
  }

  setTool(tool) {
    Object.assign(this, { tool, draft: undefined });
    this.notifyChange();
  }

  setDraft(draft) {
    this.draft = draft;
    this.notifyChange();
  }

  /** Handles a click on `track`, or on nothing, in the image, the timeline or the list. */
  clickTrack(track, { shiftKey }) {
    const { tool } = this;
    if (tool?.type === "pick") {
      if (!track || track === selection.track) return;
      this.setTool(undefined);
      selection.setOther(track);
      tool.onPick();
    } else if (shiftKey && selection.track) {
      selection.setOther(track);
    } else {
      selection.set([track?.id], track && selection.has(track) ? selection.issue : undefined);
    }
  }
}

export const mode = new Mode();
