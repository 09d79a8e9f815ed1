// The examples of a find query, as chips that play or remove each one.

import { createTrackSource } from "../audio-sources.js";
import { createElement, setChildren } from "../dom.js";
import { formatInterval, getTitle } from "../format.js";
import { createPlayButton } from "../player-controls.js";
import { observeTrack } from "../track-observer.js";
import { decodeInterval, EXAMPLE_KEYS } from "./query.js";

/** `source` is the recording's, and `onChange` receives the query without a removed example. */
export function createExampleChips(query, source, onChange) {
  const chips = EXAMPLE_KEYS.flatMap((key) =>
    query[key].map((value) => {
      const chip = createElement("li.chip");
      chip.dataset.state = key === "negative" ? "error" : "found";
      function renderChip(chipSource, text) {
        const onclick = () =>
          onChange({ ...query, [key]: query[key].filter((other) => other !== value) });
        const removeButton = createElement(
          "button.remove",
          { onclick, ariaLabel: `Remove ${text}` },
          "×",
        );
        setChildren(chip, createPlayButton(chipSource), createElement("bdi", text), removeButton);
      }
      if (key === "track") {
        return observeTrack(chip, { id: Number(value), track: `Track ${value}` }, (track) =>
          renderChip(createTrackSource(track), getTitle(track)),
        );
      }
      const interval = decodeInterval(value);
      const prefix = key === "negative" ? "not " : "";
      renderChip({ ...source, ...interval }, prefix + formatInterval(interval.start, interval.end));
      return chip;
    }),
  );
  return createElement("ul.chips", { ariaLabel: "Examples" }, chips);
}
