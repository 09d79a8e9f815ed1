// Text formats for counts, times and track names.

export const formatCount = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Format seconds as 1:05.0 or 1:02:05.0, rounded to tenths as on the command line. */
export function formatTime(seconds) {
  const tenths = Math.round(Math.max(0, seconds) * 10);
  const minutes = Math.floor(tenths / 600);
  const prefix =
    minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}`;
  return `${prefix}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

export const formatInterval = (start, end) => `${formatTime(start)} – ${formatTime(end)}`;

export function formatLimit({ seconds, bytes }) {
  const size = bytes < 1e9 ? `${bytes / 1e6}\u00a0MB` : `${bytes / 1e9}\u00a0GB`;
  return `${formatCount(seconds / 3600, "hour")} and ${size}`;
}

/** Split an absolute path, in which a backslash is a separator only on Windows. */
export const splitPath = (path) => path.split(path.startsWith("/") ? "/" : /[\\/]/);

export const getFileName = (track) => splitPath(track.track).at(-1);

export const getTitle = (track) => track.title || getFileName(track);
