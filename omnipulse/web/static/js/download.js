// Download a list of results as CSV or as Audacity labels.

import { createElement } from "./dom.js";

const REVOKE_DELAY_MS = 60_000;

/** `getRows` gives objects, of which `columns` are the keys to write. */
export function createCsvButton(baseName, columns, getRows) {
  return createDownloadButton("CSV", `${baseName}.csv`, async () => {
    const rows = (await getRows()).map((row) => columns.map((column) => row[column]));
    return [columns, ...rows].map((cells) => `${cells.map(formatCsvCell).join(",")}\r\n`);
  });
}

/** `getLabels` gives [start, end, text] for each label, with times in seconds. */
export function createLabelsButton(baseName, getLabels) {
  return createDownloadButton("Audacity labels", `${baseName}.txt`, () =>
    getLabels().map(
      ([start, end, text]) =>
        `${start.toFixed(3)}\t${end.toFixed(3)}\t${text.replace(/\p{Control}/gu, " ")}\n`,
    ),
  );
}

function formatCsvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = /^[=+\-@\t\r]/.test(value) ? `'${value}` : value; // or it is a spreadsheet formula
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function createDownloadButton(label, fileName, getLines) {
  async function downloadFile() {
    const href = URL.createObjectURL(new Blob(await getLines()));
    createElement("a", { href, download: fileName }).click();
    setTimeout(() => URL.revokeObjectURL(href), REVOKE_DELAY_MS);
  }
  const properties = { title: `Download ${fileName}`, onclick: downloadFile };
  return createElement("button.download", properties, label);
}
