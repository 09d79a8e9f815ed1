// Record until a track is identified, the time limit is reached, or the user stops it.

import { fetchJson } from "../api.js";

export const MAX_DURATION_S = 15;
const IDENTIFY_INTERVAL_S = 4;
const CHUNK_DURATION_MS = 500;
// These filters are designed for speech, and suppress music.
const CONSTRAINTS = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
const ERROR_TEXTS = {
  NotAllowedError:
    "The microphone is blocked for this page. To allow it, select the icon at the left of the " +
    "address bar, set Microphone to Allow, and press Record again. If it is already allowed " +
    "there, allow this browser in the system’s privacy settings.",
  NotFoundError: "No microphone was found. Connect one, and press Record again.",
  NotReadableError:
    "The microphone cannot be opened. Close other programs that use it, and try again.",
};

/**
 * Resolve to the recording as a File. `stopSignal` ends it, and `onLevel` receives the peak level
 * in dBFS and the elapsed seconds on every animation frame.
 */
export async function recordClip(stopSignal, onLevel) {
  const stream = await openMicrophone();
  const context = new AudioContext();
  try {
    monitorLevel(context, stream, onLevel);
    const file = await recordStream(stream, stopSignal);
    if (!file.size) throw new Error("The recording is too short. Record a few seconds of sound.");
    return file;
  } finally {
    for (const track of stream.getTracks()) track.stop();
    context.close();
  }
}

async function openMicrophone() {
  if (!navigator.mediaDevices) {
    throw new Error(
      "Browsers allow the microphone only on localhost or over HTTPS. " +
        "Record with another app and choose its file, or put an HTTPS proxy in front of the server.",
    );
  }
  try {
    return await navigator.mediaDevices.getUserMedia({ audio: CONSTRAINTS });
  } catch (cause) {
    throw new Error(ERROR_TEXTS[cause.name] ?? `The microphone failed: ${cause.message}`, {
      cause,
    });
  }
}

function monitorLevel(context, stream, onLevel) {
  const analyser = new AnalyserNode(context, { fftSize: 4096 });
  const samples = new Float32Array(analyser.fftSize);
  const startMs = performance.now();
  context.createMediaStreamSource(stream).connect(analyser);
  requestAnimationFrame(function reportLevel() {
    if (!stream.active) return;
    analyser.getFloatTimeDomainData(samples);
    const peak = samples.reduce((maximum, sample) => Math.max(maximum, Math.abs(sample)), 1e-6);
    onLevel(20 * Math.log10(peak), (performance.now() - startMs) / 1000);
    requestAnimationFrame(reportLevel);
  });
}

async function recordStream(stream, stopSignal) {
  const recorder = new MediaRecorder(stream);
  const chunks = [];
  const createFile = () => new File(chunks, "Your recording");
  const stopRecorder = () => recorder.stop();
  async function stopIfIdentified() {
    // The search of the finished recording reports any error.
    const result = await fetchJson("identify", { file: createFile() }).catch(() => null);
    if (result?.matches.length) stopRecorder();
  }
  const timeout = setTimeout(stopRecorder, 1000 * MAX_DURATION_S);
  const interval = setInterval(stopIfIdentified, 1000 * IDENTIFY_INTERVAL_S);
  recorder.ondataavailable = ({ data }) => chunks.push(data);
  recorder.start(CHUNK_DURATION_MS);
  stopSignal.addEventListener("abort", stopRecorder);
  if (stopSignal.aborted) stopRecorder();
  await new Promise((resolve) => (recorder.onstop = resolve));
  clearTimeout(timeout);
  clearInterval(interval);
  return createFile();
}
