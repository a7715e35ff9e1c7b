// The transform between video pixels and the stage, with zoom and pan.

import { $, getLocalPoint, Observable } from "review/dom.js";
import { clamp } from "review/math.js";
import { payload } from "review/payload.js";

export const GRAB_RADIUS = 6; // screen pixels, around a side or a vertex
const MAX_ZOOM = 32;
const [stage, image] = [$("#stage"), $("#image")];
const { width, height, pixelAspect } = payload.video;

/** Of a point or a box, in video pixels. */
export const clampToFrame = (values) => values.map((value, i) => clamp(value, 0, i % 2 ? height : width));

class Viewport extends Observable {
  zoom = 1;
  #scale = [1, 1];
  #offset = [0, 0];

  constructor() {
    super();
    new ResizeObserver(() => this.#updateLayout()).observe(stage);
    this.#updateLayout();
  }

  /** Of a point or a box. */
  toScreen(values) {
    return values.map((value, i) => value * this.#scale[i % 2] + this.#offset[i % 2]);
  }

  getVideoPoint(event) {
    return getLocalPoint(stage, event).map((value, i) => (value - this.#offset[i]) / this.#scale[i]);
  }

  zoomAt(point, factor) {
    const zoom = clamp(this.zoom * factor, 1, MAX_ZOOM);
    this.#offset = point.map((value, i) => value - ((value - this.#offset[i]) * zoom) / this.zoom);
    this.zoom = zoom;
    this.#updateLayout();
  }

  pan(...shift) {
    this.#offset = this.#offset.map((value, i) => value + shift[i]);
    this.#updateLayout();
  }

  centerOn(box) {
    const [x1, y1, x2, y2] = this.toScreen(box);
    this.pan((stage.clientWidth - x1 - x2) / 2, (stage.clientHeight - y1 - y2) / 2);
  }

  #updateLayout() {
    const stageSize = [stage.clientWidth, stage.clientHeight];
    const scale = this.zoom * Math.min(stageSize[0] / (width * pixelAspect), stageSize[1] / height);
    this.#scale = [scale * pixelAspect, scale];
    const size = [width * this.#scale[0], height * scale];
    this.#offset = this.#offset.map((value, i) => {
      const margin = stageSize[i] - size[i];
      return margin >= 0 ? margin / 2 : clamp(value, margin, 0);
    });
    const [left, top, cssWidth, cssHeight] = [...this.#offset, ...size].map((value) => `${value}px`);
    Object.assign(image.style, { left, top, width: cssWidth, height: cssHeight });
    this.notifyChange();
  }
}

export const viewport = new Viewport();
