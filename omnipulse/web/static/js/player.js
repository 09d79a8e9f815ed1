// The page's one audio player. See audio-sources.js for what a source is.

import { serverEvents } from "./api.js";
import { getElement } from "./dom.js";

const audio = getElement("audio");

/** Emits "change" when the source or state changes, and "frame" on every frame of playback. */
export const playerEvents = new EventTarget();

/** { source, position, isLoading, isTranscoded, error }. `position` applies while loading. */
export let playback = null;

const hasMetadata = () => Boolean(playback && !playback.isLoading && audio.readyState);

export const isPlaying = () =>
  Boolean(playback && !playback.error && (playback.isLoading || !audio.paused));

export const hasEnded = () =>
  hasMetadata() && (audio.ended || audio.currentTime >= playback.source.end);

/** Return the position in seconds if the player holds the audio of `source`, or else NaN. */
export function getPosition(source) {
  if (playback?.source.key !== source.key || playback.error) return NaN;
  return hasMetadata() ? audio.currentTime : playback.position;
}

export const getDuration = () => (hasMetadata() ? audio.duration : NaN);

export function playSource(source, position = source.start ?? 0) {
  if (playback?.source.key === source.key && !playback.error && hasMetadata()) {
    playback.source = source;
    audio.currentTime = position;
    resumePlayback();
  } else {
    loadAudio({ source, position, isTranscoded: false });
  }
}

export function togglePlayback() {
  if (isPlaying()) pausePlayback();
  else if (playback.error || hasEnded()) playSource(playback.source);
  else resumePlayback();
}

export function pausePlayback() {
  if (playback?.isLoading) playback = null;
  audio.pause();
  notifyChange();
}

export function seekTo(position) {
  const { key, title, getUrl } = playback.source;
  playback.source = { key, title, getUrl }; // Seeking leaves the segment.
  audio.currentTime = position;
}

async function loadAudio(fields) {
  const current = (playback = { ...fields, isLoading: true });
  audio.pause();
  notifyChange();
  try {
    const url = await current.source.getUrl(current.isTranscoded);
    if (current !== playback) return;
    audio.src = `${url}#t=${current.position.toFixed(3)}`;
    current.isLoading = false;
    resumePlayback();
  } catch (error) {
    Object.assign(current, { isLoading: false, error: error.message });
    notifyChange();
  }
}

function resumePlayback() {
  audio.play().catch((error) => {
    // Every other failure also causes an "error" event.
    if (error.name !== "NotAllowedError") return;
    playback.error = "The browser blocks audio until you click on the page.";
    notifyChange();
  });
  notifyChange();
}

function notifyChange() {
  for (const type of ["change", "frame"]) playerEvents.dispatchEvent(new Event(type));
}

function pauseAtSegmentEnd() {
  if (playback && hasEnded()) audio.pause();
}

let frameRequest;
audio.addEventListener("play", function emitFrame() {
  pauseAtSegmentEnd();
  playerEvents.dispatchEvent(new Event("frame"));
  cancelAnimationFrame(frameRequest);
  if (!audio.paused) frameRequest = requestAnimationFrame(emitFrame);
});
audio.addEventListener("timeupdate", pauseAtSegmentEnd); // A hidden tab has no animation frames.
for (const type of ["play", "pause", "timeupdate", "durationchange"]) {
  audio.addEventListener(type, notifyChange);
}
audio.addEventListener("error", () => {
  if (!playback || playback.isLoading) return;
  if (playback.isTranscoded) {
    playback.error = "The browser cannot decode the audio.";
    return notifyChange();
  }
  // The browser may lack the codec, so request the server's WAV version.
  loadAudio({ ...playback, position: audio.currentTime || playback.position, isTranscoded: true });
});
serverEvents.addEventListener("reconnect", () => {
  if (playback?.error) playback = null;
  notifyChange();
});
