// Upload a recording once, and store its segments, so that each search sends only those.

import { checkFileSize, streamJsonLines } from "../api.js";
import { formatTime } from "../format.js";
import { status } from "../status.js";
import { createRecord, loadBlob, loadFile, saveBlob, saveRecord } from "../storage.js";

export function createRecording(file) {
  const record = createRecord("find", { title: file.name });
  saveBlob(record, "audio", file);
  return record;
}

/** Resolve to { segments, image }, two blobs, and set the record's `duration` and `warnings`. */
export async function loadAnalysis(record, reportProgress, signal) {
  const [segments, image] = await Promise.all(
    ["segments", "image"].map((name) => loadBlob(record, name)),
  );
  if (segments && image && record.duration) return { segments, image };
  const file = await loadFile(record, "audio");
  checkFileSize(file, status.recording);
  let duration;
  let result;
  for await (const line of streamJsonLines("segments", { file, signal })) {
    if (line.event === "length") {
      duration = line.seconds;
    } else if (line.event === "waiting") {
      reportProgress(`${file.name} is waiting for another scan to finish…`);
    } else if (line.event === "progress") {
      reportProgress(
        `Analysing ${file.name}: ${formatTime(line.seconds)} of ${formatTime(duration)}`,
      );
    } else if (line.event === "end") {
      record.warnings = line.warnings;
    } else {
      result = line;
    }
  }
  const png = Uint8Array.from(atob(result.scalogram), (character) => character.charCodeAt(0));
  const analysis = { segments: new File([result.segments], file.name), image: new Blob([png]) };
  for (const [name, blob] of Object.entries(analysis)) saveBlob(record, name, blob);
  record.duration = result.seconds;
  saveRecord(record);
  return analysis;
}
