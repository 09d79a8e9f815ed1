// A find query, as it appears in the URL and in requests to /api/find:
// { example: ["1.5-2.25"], negative: ["7-7.5"], track: ["12"], top: "10" }, with intervals in seconds.

export const EMPTY_QUERY = Object.freeze({ example: [], negative: [], track: [], top: 10 });

export const EXAMPLE_KEYS = ["track", "example", "negative"];

export const readQuery = (parameters) => ({
  ...Object.fromEntries(EXAMPLE_KEYS.map((key) => [key, parameters.getAll(key)])),
  top: parameters.get("top") ?? EMPTY_QUERY.top,
});

export const hasExamples = (query) => query.example.length + query.track.length > 0;

export const encodeInterval = ({ start, end }) => `${start.toFixed(2)}-${end.toFixed(2)}`;

export function decodeInterval(text) {
  const [start, end] = text.split("-").map(Number);
  return { start, end };
}

/** Tell whether two intervals are one event: the middle of one lies in the other. */
function isSameEvent(a, b) {
  const containsMiddle = (outer, { start, end }) =>
    outer.start <= (start + end) / 2 && (start + end) / 2 <= outer.end;
  return containsMiddle(a, b) || containsMiddle(b, a);
}

/** Return "example" or "negative" if the query lists `hit` under that key. */
export const getMark = (query, hit) =>
  ["example", "negative"].find((key) =>
    query[key].some((text) => isSameEvent(decodeInterval(text), hit)),
  );

/** Return the query with `hit` listed under `mark` only, or under neither key if it already was. */
export function toggleMark(query, hit, mark) {
  const removeHit = (texts) => texts.filter((text) => !isSameEvent(decodeInterval(text), hit));
  const result = {
    ...query,
    example: removeHit(query.example),
    negative: removeHit(query.negative),
  };
  if (getMark(query, hit) !== mark) result[mark].push(encodeInterval(hit));
  return result;
}
