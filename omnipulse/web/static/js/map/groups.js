// The map's groups: their colours and names, and the list that is the map's alternative.

import { createElement, setCssVariables } from "../dom.js";
import { formatCount, getTitle } from "../format.js";
import { createTrackRow } from "../track-row.js";
import { createVirtualList, PAGE_SIZE } from "../virtual-list.js";

const GOLDEN_ANGLE_DEG = 137.508; // Successive multiples of it stay far apart.
const LIGHTNESSES = [0.64, 0.74, 0.56];

/** Return { name, colour, medoid, points } for each group, largest first. */
export function collectGroups(points) {
  const memberLists = [...Map.groupBy(points, (point) => point.group).values()];
  return memberLists
    .toSorted((a, b) => b.length - a.length)
    .map((members, index) => {
      const medoid = members.find((point) => point.is_medoid) ?? members[0];
      const colour = `oklch(${LIGHTNESSES[index % 3]} 0.16 ${350 + index * GOLDEN_ANGLE_DEG})`;
      return { name: getTitle(medoid).replace(/\.\w+$/, ""), colour, medoid, points: members };
    });
}

export const createSwatch = ({ colour }) =>
  setCssVariables(createElement("span.swatch"), { "group-colour": colour });

/** List each group's members that `matchingIds` contains, or all of them if it is null. */
export function createGroupList(groups, matchingIds) {
  const sections = groups.map((group) => {
    const members = group.points
      .filter((point) => matchingIds?.has(point.id) ?? true)
      .toSorted((a, b) => b.is_medoid - a.is_medoid);
    const summary = createElement(
      "summary",
      createSwatch(group),
      createElement("bdi", `Like ${group.name}`),
      createElement("span.note", formatCount(members.length, "sound")),
    );
    const list = createElement("div");
    const details = createElement("details.group", summary, list);
    const createRow = (point) => createTrackRow(point, { figures: [point.is_medoid && "medoid"] });
    createVirtualList(list)(members.length, (offset) =>
      members.slice(offset, offset + PAGE_SIZE).map(createRow),
    );
    return members.length && details;
  });
  return createElement("div", sections);
}
