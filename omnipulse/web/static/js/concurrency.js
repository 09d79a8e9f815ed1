// Control of overlapping asynchronous calls.

/** Return a function that creates an AbortSignal and aborts the one it created before. */
export function createSignalSource(...parentSignals) {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return AbortSignal.any([controller.signal, ...parentSignals]);
  };
}

/** Wrap `task` so that one call runs at a time, and the calls made meanwhile merge into one more. */
export function coalesceCalls(task) {
  let isRunning = false;
  let isPending = false;
  return async () => {
    isPending = true;
    if (isRunning) return;
    isRunning = true;
    try {
      await Promise.resolve(); // The calls of the current synchronous block merge too.
      while (isPending) {
        isPending = false;
        await task();
      }
    } finally {
      isRunning = false;
    }
  };
}

/** Return a function that runs tasks in order, at most `maxCount` at a time. */
export function createLimiter(maxCount) {
  const queue = [];
  let runningCount = 0;
  return async (task) => {
    if (runningCount < maxCount) runningCount += 1;
    else await new Promise((resolve) => queue.push(resolve));
    try {
      return await task();
    } finally {
      if (queue.length) queue.shift()();
      else runningCount -= 1;
    }
  };
}

export const waitForTimeout = (delayMs) => new Promise((resolve) => setTimeout(resolve, delayMs));
