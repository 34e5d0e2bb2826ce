// Keeps the transcript scrolled to its end until the user scrolls up.

import { getElement } from "./dom.js";

/** Within this distance of the end, the view follows new content. */
const FOLLOW_THRESHOLD_PX = 60;

const scroller = getElement("scroller", HTMLElement);
/** Hidden while the view follows new content. */
const scrollToEndButton = getElement("scroll-to-end", HTMLButtonElement);
let previousScrollTop = 0;

export function scrollToEnd() {
  scrollToEndButton.hidden = true;
  scroller.scrollTop = scroller.scrollHeight;
  previousScrollTop = scroller.scrollTop;
}

/** Call after the size of the viewport or of its content has changed. */
export function scrollToEndIfFollowing() {
  if (scrollToEndButton.hidden) scrollToEnd();
}

// Only an upward scroll stops following. Growing content and the browser's scroll anchoring must not.
scroller.onscroll = () => {
  const isNearEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < FOLLOW_THRESHOLD_PX;
  if (isNearEnd || scroller.scrollTop < previousScrollTop) scrollToEndButton.hidden = isNearEnd;
  previousScrollTop = scroller.scrollTop;
};
scrollToEndButton.onclick = scrollToEnd;

const resizeObserver = new ResizeObserver(scrollToEndIfFollowing);
resizeObserver.observe(scroller);
resizeObserver.observe(getElement("content", HTMLElement));
