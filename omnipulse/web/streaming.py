"""Stream the output of a task on a long recording, and stop the task if the client disconnects."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import BrokenExecutor
from contextlib import AsyncExitStack

from omnipulse.errors import OmniPulseError
from omnipulse.web.backend import Backend, Paths
from omnipulse.web.responses import JsonLinesResponse
from omnipulse.web.task_output import TaskOutput
from omnipulse.web.tasks import probe_recording
from omnipulse.web.uploads import Upload
from omnipulse.worker_pool import WORKER_DIED_MESSAGE

POLL_INTERVAL_S = 0.1


async def stream_task(
    backend: Backend,
    task: Callable[[Paths, Upload, TaskOutput], None],
    recording: Upload,
    has_events: bool,
    exit_stack: AsyncExitStack,
) -> JsonLinesResponse:
    """Validate `recording`, and return a response that runs `task` and streams its output.

    A disconnect can leave the response's generator suspended, so `exit_stack` does the cleanup.
    """
    duration_s = await backend.submit_task(probe_recording, recording)
    output = TaskOutput(recording, has_events)
    output.write_event("length", seconds=round(duration_s, 3))

    async def iter_output() -> AsyncIterator[bytes]:
        if backend.scan_semaphore.locked():
            output.write_event("waiting")
        yield output.read_new_bytes()
        await exit_stack.enter_async_context(backend.scan_semaphore)
        future = backend.submit_task(task, recording, output)
        # Windows cannot delete the upload until the worker has closed it.
        exit_stack.push_async_callback(lambda: asyncio.gather(future, return_exceptions=True))
        exit_stack.callback(output.request_stop)
        while not future.done():
            await asyncio.wait([future], timeout=POLL_INTERVAL_S)
            yield output.read_new_bytes()
        try:
            future.result()
        except BrokenExecutor:
            output.write_line({"error": WORKER_DIED_MESSAGE})
        except (OmniPulseError, OSError) as error:
            output.write_line({"error": str(error)})
        yield output.read_new_bytes()

    return JsonLinesResponse(iter_output())
