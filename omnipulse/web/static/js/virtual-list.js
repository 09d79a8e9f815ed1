// A scrolling list that holds only the pages near its viewport. Rows may differ in height.

import { createElement, setChildren, setCssVariables } from "./dom.js";

export const PAGE_SIZE = 50;

/**
 * Make `scroller` a virtual list, and return a function that sets its content from a row count
 * and loadRows(offset, signal), which gives up to PAGE_SIZE elements.
 */
export function createVirtualList(scroller) {
  const controllers = new Map(); // of the pages near the viewport
  const observer = new IntersectionObserver(
    (entries) => {
      for (const { target, isIntersecting } of entries) {
        if (isIntersecting) loadPage(target);
        else unloadPage(target);
      }
    },
    { root: scroller, rootMargin: "100% 0px" },
  );
  let loadRows;

  async function loadPage(page) {
    const controller = new AbortController();
    controllers.get(page)?.abort();
    controllers.set(page, controller);
    try {
      const rows = await loadRows(Number(page.dataset.offset), controller.signal);
      if (!controller.signal.aborted) setChildren(page, rows);
    } catch {
      // The status poll reports the failure, and the list's owner reloads it on reconnection.
    }
  }

  function unloadPage(page) {
    controllers.get(page)?.abort();
    controllers.delete(page);
    if (!page.firstChild || page.contains(document.activeElement)) return;
    setCssVariables(page, { "placeholder-height": `${page.getBoundingClientRect().height}px` });
    setChildren(page);
  }

  scroller.classList.add("virtual-list");
  return (rowCount, loadRowsAtOffset) => {
    loadRows = loadRowsAtOffset;
    const pageCount = Math.ceil(rowCount / PAGE_SIZE);
    for (const page of [...scroller.children].slice(pageCount)) {
      observer.unobserve(page);
      controllers.delete(page);
      page.remove();
    }
    for (let index = 0; index < pageCount; index += 1) {
      const page = scroller.children[index] ?? scroller.appendChild(createElement("ul.rows"));
      page.dataset.offset = index * PAGE_SIZE;
      page.style.removeProperty("--placeholder-height");
      setCssVariables(page, { "row-count": Math.min(PAGE_SIZE, rowCount - index * PAGE_SIZE) });
      observer.observe(page);
    }
    for (const page of [...controllers.keys()]) loadPage(page);
  };
}
