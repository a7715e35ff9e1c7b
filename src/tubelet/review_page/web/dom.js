// DOM helpers. Users' text enters the page only as text nodes, never as markup.

export const $ = (selector, root = document) => root.querySelector(selector);

export function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

export const formatCount = (count, noun, plural = `${noun}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;

export const getThemeColor = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

export class Observable extends EventTarget {
  notifyChange() {
    this.dispatchEvent(new Event("change"));
  }
}

/** Calls `listener` now, and after each change of any of `observables`. */
export function watchChanges(observables, listener) {
  for (const observable of observables) observable.addEventListener("change", listener);
  listener();
}

/** A cleared drawing context in CSS pixels, at the screen's resolution. */
export function resetContext(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) =>
    Math.round(side * devicePixelRatio),
  );
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "600 11px system-ui, sans-serif";
  context.textBaseline = "middle";
  return context;
}

export function getLocalPoint(element, { clientX, clientY }) {
  const { left, top } = element.getBoundingClientRect();
  return [clientX - left, clientY - top];
}

const MIN_DRAG_PIXELS = 3;

/** Handles the pointer from `downEvent` until its release, which is a click if it was not dragged. */
export function trackDrag(downEvent, { onMove, onDrop, onClick, onEnd }) {
  const [target, controller] = [downEvent.currentTarget, new AbortController()];
  const addListener = (type, listener) => target.addEventListener(type, listener, { signal: controller.signal });
  let isDragging = false;
  target.setPointerCapture(downEvent.pointerId);
  addListener("pointermove", (event) => {
    const distance = Math.hypot(event.clientX - downEvent.clientX, event.clientY - downEvent.clientY);
    isDragging ||= distance > MIN_DRAG_PIXELS;
    if (isDragging) onMove?.(event);
  });
  addListener("pointerup", (event) => (isDragging ? onDrop : onClick)?.(event));
  addListener("lostpointercapture", () => {
    controller.abort();
    onEnd?.();
  });
}

/** A wheel event's delta in pixels, along whichever axis it has one. */
export const getWheelDelta = (event) => (event.deltaY || event.deltaX) * (event.deltaMode ? 30 : 1);

let toastTimer;
export function showToast(text) {
  const toast = $("#toast");
  toast.textContent = text;
  toast.classList.add("visible");
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.classList.remove("visible"), 3500);
}
