// Links to the searches that this browser has stored.

import { createCard, createElement } from "./dom.js";
import { buildHref } from "./router.js";
import { belongsToView, deleteRecords, listRecords } from "./storage.js";
import { createFigures } from "./track-row.js";

const DATE_FORMAT = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });

/** Resolve to a card of the stored records of `view`, or to null if there are none. */
export async function createRecentCard(view) {
  const records = (await listRecords()).filter((record) => belongsToView(record, view));
  if (!records.length) return null;
  const rows = records.map(({ id, title, created }) => {
    const href = buildHref(`${view}/${id}`);
    const link = createElement("a.name", { href }, createElement("bdi.title", title));
    return createElement("li.row", link, createFigures([DATE_FORMAT.format(created)]));
  });
  const clearButton = createElement("button.small", "Clear");
  const card = createCard(
    "Recent",
    clearButton,
    createElement("p.note", "Stored in this browser. The server keeps nothing."),
    createElement("ul.rows", rows),
  );
  clearButton.onclick = async () => {
    await deleteRecords(records);
    card.remove();
  };
  return Object.assign(card, { id: "recent" });
}
