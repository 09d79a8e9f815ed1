"""Response classes, whose media types also appear in the OpenAPI schema."""

import json
from typing import Any

from starlette.responses import JSONResponse, Response, StreamingResponse


class JsonResponse(JSONResponse):
    """JSON as the command line writes it, which can encode file names that are not UTF-8."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


class JsonLinesResponse(StreamingResponse):
    """A stream of JSON objects, one per line."""

    media_type = "application/jsonl"


class PngResponse(Response):
    """A PNG image."""

    media_type = "image/png"
