// Numeric helpers. A box is [x1, y1, x2, y2] and a point is [x, y].

export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

/** Binary search: the index of the last of `count` ascending values that is at most `limit`, or -1. */
export function findLastAtMost(limit, count, getValue) {
  let [low, high] = [0, count];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (getValue(middle) <= limit) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

export const computeArea = ([x1, y1, x2, y2]) => Math.max(x2 - x1, 0) * Math.max(y2 - y1, 0);

export const computeDistance = ([x1, y1], [x2, y2]) => Math.hypot(x2 - x1, y2 - y1);

export const containsPoint = ([x1, y1, x2, y2], [x, y]) => x1 <= x && x <= x2 && y1 <= y && y <= y2;

export function computeIou(a, b) {
  const intersection = computeArea(a.map((side, i) => (i < 2 ? Math.max : Math.min)(side, b[i])));
  return intersection / (computeArea(a) + computeArea(b) - intersection || 1);
}

/** The item with the lowest cost, or undefined if there are no items. */
export function findMinimum(items, getCost) {
  let [bestItem, minCost] = [undefined, Infinity];
  for (const item of items) {
    const cost = getCost(item);
    if (cost < minCost) [bestItem, minCost] = [item, cost];
  }
  return bestItem;
}
