// Map the URL's fragment, "#/view/argument?parameter=value", to the view that is shown.

import { buildQuery } from "./api.js";
import { createSignalSource } from "./concurrency.js";
import { createNotice, getElement, setChildren } from "./dom.js";

const createViewSignal = createSignalSource();
let currentPath = null;

/**
 * The object that the current view's factory returned. Every member but `content` is optional.
 * - content: the nodes to show.
 * - applyParameters(parameters): called with the fragment's parameters, and when they change.
 * - selectTrack(track): replaces the link of a track's name.
 * - openFiles(files): replaces the search that dropped files start.
 */
export let currentView = {};

export const buildHref = (path, parameters = {}) => `#/${path}${buildQuery(parameters)}`;

export function navigateTo(path, parameters) {
  location.hash = buildHref(path, parameters);
}

/** `viewFactories` maps a view's name to (pathArguments, signal) => view. */
export function startRouter(viewFactories) {
  addEventListener("hashchange", () => showRoute(viewFactories));
  showRoute(viewFactories);
}

async function showRoute(viewFactories) {
  const [path] = (location.hash.slice(2) || "search").split("?");
  if (path !== currentPath) {
    const isFirstView = currentPath === null;
    const [name, ...pathArguments] = path.split("/");
    const signal = createViewSignal();
    const container = getElement("view");
    [currentPath, currentView] = [path, {}];
    setChildren(container);
    selectTab(name);
    const view = await createView(viewFactories.get(name), pathArguments, signal);
    if (signal.aborted) return;
    currentView = view;
    setChildren(container, view.content);
    for (const scroller of [window, container]) scroller.scrollTo(0, 0);
    if (!isFirstView) container.focus({ preventScroll: true });
  }
  currentView.applyParameters?.(new URLSearchParams(location.hash.split("?")[1]));
}

async function createView(factory, pathArguments, signal) {
  if (!factory) return { content: createNotice("error", "This address names no view.") };
  try {
    return await factory(pathArguments, signal);
  } catch (error) {
    return { content: createNotice("error", error.message) };
  }
}

function selectTab(name) {
  const tabs = [...getElement("tabs").children];
  const selectedTab = tabs.find((tab) => tab.hash === buildHref(name)) ?? tabs[0];
  for (const tab of tabs) tab.ariaCurrent = tab === selectedTab ? "page" : null;
  document.title = `${selectedTab.textContent} · OmniPulse`;
}
