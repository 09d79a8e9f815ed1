// The Duplicates view.

import { fetchJson } from "../api.js";
import { createCard, createElement, createNotice, setChildren } from "../dom.js";
import { createCsvButton } from "../download.js";
import { formatCount } from "../format.js";
import { createReloadingContainer } from "../reloading-container.js";
import { createVirtualList, PAGE_SIZE } from "../virtual-list.js";
import { createGroupElement } from "./group.js";

const CSV_COLUMNS = [
  ...["group", "track", "keep", "kind", "verified", "deletable", "reason"],
  ...["duration", "format", "bit_rate"],
];
const BUSY_TEXT = "Finding duplicates and verifying their audio… A large catalogue takes a while.";
const HELP_TEXT =
  "While a file plays, press Switch file, or another file’s play button, to continue at the " +
  "same position. OmniPulse never deletes files.";
// A copy is no longer safe to delete once the file to keep is missing.
const RELOAD_EVENT_TYPES = ["revision", "availability"];

export function createDuplicatesView(_, signal) {
  const header = createElement("div.stack");
  const list = createElement("div", { id: "duplicates" });
  const setListContent = createVirtualList(list);
  const content = createElement("div.stack", header, list);
  async function loadContent() {
    const { groups, warnings } = await fetchJson("duplicates", { signal });
    setChildren(header, createSummary(groups), createNotice("partial", ...warnings));
    setListContent(groups.length, (offset) =>
      groups.slice(offset, offset + PAGE_SIZE).map(createGroupElement),
    );
    return content;
  }
  return { content: createReloadingContainer(BUSY_TEXT, loadContent, signal, RELOAD_EVENT_TYPES) };
}

function createSummary(groups) {
  if (!groups.length) return createNotice("found", "The catalogue has no duplicates.");
  const rows = groups.flatMap(createCsvRows);
  const deletableText = formatCount(rows.filter((row) => row.deletable).length, "file");
  return createCard(
    `${formatCount(groups.length, "group")}, with ${deletableText} safe to delete`,
    createCsvButton("duplicates", CSV_COLUMNS, () => rows),
    createElement("p.note", HELP_TEXT),
  );
}

function createCsvRows({ keep, reason, members }, index) {
  const rows = [{ ...keep, reason, deletable: false }, ...members];
  return rows.map((row) => ({ ...row, group: index + 1, keep: keep.track }));
}
