// Keeps a ruling from taking a press that was aimed at what stood in its place a moment ago.

/** No one reads a row and decides on it in less time. */
const READING_MS = 700;

/** When each ruling that is shown began, or will begin, to take presses. @type {WeakMap<HTMLElement, number>} */
const armedAt = new WeakMap();

/**
 * Disarms for a moment each ruling that is new or has moved. One that decides the same thing in the
 * same place stays armed, or a busy incident's buttons would swallow presses.
 *
 * @param {HTMLElement} body @param {() => void} redraw
 */
export function rearm(body, redraw) {
  const earlier = new Map(rulingsIn(body).map(({ button, identity }) => [identity, armedAt.get(button)]));
  redraw();
  for (const { button, identity } of rulingsIn(body)) {
    const time = earlier.get(identity) ?? performance.now() + READING_MS;
    armedAt.set(button, time);
    const waitMs = time - performance.now();
    if (waitMs <= 0) continue;
    button.ariaDisabled = 'true';
    setTimeout(() => (button.ariaDisabled = null), waitMs);
  }
}

/** @param {HTMLElement} body */
function rulingsIn(body) {
  return /** @type {HTMLElement[]} */ ([...body.querySelectorAll('[data-decides]')]).map((button) => {
    const { x, y } = button.getBoundingClientRect();
    return { button, identity: JSON.stringify([button.textContent, button.dataset.decides, Math.round(x), Math.round(y)]) };
  });
}
