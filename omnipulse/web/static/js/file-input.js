// Get files from a drop anywhere on the page, or from a file chooser.

import { createElement } from "./dom.js";

export const MAX_FILE_COUNT = 1000;

/** Call `openFiles` with the files of each drop. Directories are read recursively. */
export function listenForDrops(openFiles) {
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.add("dragging");
  });
  addEventListener("dragleave", () => document.body.classList.remove("dragging"));
  addEventListener("drop", async (event) => {
    document.body.classList.remove("dragging");
    // The items become unreadable as soon as this handler awaits.
    const roots = [...event.dataTransfer.items]
      .filter((item) => item.kind === "file")
      .map((item) => item.webkitGetAsEntry() ?? item.getAsFile());
    if (!roots.length) return;
    event.preventDefault();
    const files = [];
    for await (const file of walkEntries(roots)) if (files.push(file) > MAX_FILE_COUNT) break;
    openFiles(files);
  });
}

/** Create a button that opens a file chooser. `properties` are those of the <input>. */
export function createFileButton(selector, label, properties, openFiles) {
  const input = createElement("input", { type: "file", hidden: true, ...properties });
  input.onchange = () => {
    const files = [...input.files];
    input.value = ""; // or choosing the same file again causes no event
    openFiles(files);
  };
  return [createElement(selector, { onclick: () => input.click() }, label), input];
}

/** Metadata and trash that systems create. Other names, such as ".38 Special", may be music. */
const SYSTEM_NAME =
  /^(\._.*|\.(DS_Store|git|thumbnails|Trash.*)|\$RECYCLE\.BIN|[#@]recycle|@eaDir|__MACOSX)$/i;
const isUserEntry = ({ name }) => !SYSTEM_NAME.test(name);

async function* walkEntries(entries) {
  for (const entry of entries) {
    if (entry instanceof File) yield entry;
    else if (entry.isDirectory)
      yield* walkEntries((await readDirectory(entry)).filter(isUserEntry));
    // An unreadable entry becomes an empty file, which is then reported by its name.
    else
      yield new Promise((resolve) => entry.file(resolve, () => resolve(new File([], entry.name))));
  }
}

async function readDirectory(directory) {
  const reader = directory.createReader();
  const entries = [];
  for (;;) {
    const batch = await new Promise((resolve) => reader.readEntries(resolve, () => resolve([])));
    if (!batch.length) break;
    entries.push(...batch);
  }
  return entries.toSorted((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }));
}
