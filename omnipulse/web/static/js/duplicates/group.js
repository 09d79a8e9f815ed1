// One group of duplicates: the file to keep, its copies, and switching between them in playback.

import { createTrackSource } from "../audio-sources.js";
import { createElement } from "../dom.js";
import { formatTime } from "../format.js";
import { getPosition, playSource } from "../player.js";
import { createTrackRow } from "../track-row.js";

const KIND_LABELS = { same: "Same", contains: "Excerpt", variant: "Variant", overlap: "Overlap" };

export function createGroupElement({ keep, reason, members }) {
  // A time in the file to keep is offset + tempo * the time in a member.
  const files = [{ ...keep, offset: 0, tempo: 1 }, ...members];
  const findCurrentFile = () =>
    files.find((file) => !Number.isNaN(getPosition(createTrackSource(file))));

  /** Convert the player's position to `file`. Outside that file, use where the two overlap. */
  function getMatchingPosition(file) {
    const current = findCurrentFile();
    if (!current || current === file) return 0;
    const convertTime = (seconds) =>
      (current.offset + current.tempo * seconds - file.offset) / file.tempo;
    const position = getPosition(createTrackSource(current));
    const hasEnded = position >= current.duration - 0.05 || convertTime(position) >= file.duration;
    return Math.max(0, convertTime(hasEnded ? 0 : position)) % file.duration;
  }

  function switchFile() {
    const playable = files.filter((file) => !file.missing);
    const next = playable[(playable.indexOf(findCurrentFile()) + 1) % playable.length];
    if (next) playSource(createTrackSource(next), getMatchingPosition(next));
  }

  const deletableCount = members.filter((member) => member.deletable).length;
  const headBadge = deletableCount
    ? createBadge("found", "Keep")
    : createBadge("empty", "Reference");
  const rows = files.map((file, index) =>
    createTrackRow(file, {
      showPath: true,
      getStartPosition: () => getMatchingPosition(file),
      badge: index ? createMemberBadge(file) : headBadge,
      remark: index ? file.reason : reason,
      figures: [
        `${file.format}, ${Math.round(file.bit_rate / 1000)} kbit/s`,
        formatTime(file.duration),
      ],
    }),
  );
  const switchButton = createElement("button.small", { onclick: switchFile }, "Switch file");
  switchButton.title = "Continue at the same position in the next file";
  switchButton.dataset.repeatable = "";
  const summary = `${files.length} files, ${deletableCount || "none"} safe to delete`;
  return createElement(
    "li.card.duplicates",
    createElement("div.toolbar", createElement("strong", summary), switchButton),
    createElement("ul.rows", rows),
  );
}

function createMemberBadge({ kind, verified, changed, deletable }) {
  if (changed) return createBadge("partial", "Changed");
  if (!verified) return createBadge("partial", "Unverified");
  return deletable
    ? createBadge("busy", "Same: safe to delete")
    : createBadge("empty", KIND_LABELS[kind]);
}

function createBadge(state, text) {
  const badge = createElement("span.badge", text);
  badge.dataset.state = state;
  return badge;
}
