// A list of items of one height, of which only the visible ones are in the DOM.

import { createElement } from "review/dom.js";

export class VirtualList {
  #items = [];
  #nodes = new Map(); // by item index

  constructor(scroller, itemHeight, renderItem) {
    Object.assign(this, { scroller, itemHeight, renderItem, body: createElement("div", "list-body") });
    scroller.append(this.body);
    scroller.onscroll = () => this.#updateNodes();
    new ResizeObserver(() => this.#updateNodes()).observe(scroller);
  }

  render(items = this.#items) {
    this.#items = items;
    this.#nodes.clear();
    this.body.replaceChildren();
    this.body.style.height = `${items.length * this.itemHeight}px`;
    this.#updateNodes();
  }

  scrollTo(item) {
    const top = this.#items.indexOf(item) * this.itemHeight;
    if (top < 0) return;
    const minScrollTop = top + this.itemHeight - this.scroller.clientHeight;
    this.scroller.scrollTop = Math.min(Math.max(this.scroller.scrollTop, minScrollTop), top);
  }

  #updateNodes() {
    const { scrollTop, clientHeight } = this.scroller;
    const start = Math.floor(scrollTop / this.itemHeight);
    const stop = Math.min(Math.ceil((scrollTop + clientHeight) / this.itemHeight), this.#items.length);
    for (const [index, node] of this.#nodes) {
      if (index >= start && index < stop) continue;
      node.remove();
      this.#nodes.delete(index);
    }
    for (let index = start; index < stop; index++) {
      if (this.#nodes.has(index)) continue;
      const node = this.renderItem(this.#items[index]);
      node.style.top = `${index * this.itemHeight}px`;
      node.style.height = `${this.itemHeight}px`;
      this.#nodes.set(index, node);
      this.body.append(node);
    }
  }
}
