"""Receives the files of a multipart request, with little memory however large they are.

Starlette's own form parser keeps up to 1 MB of every file in memory, opens a temporary file for
each larger one, and takes a body that is cut off for a whole one.
"""

import asyncio
from typing import IO, NamedTuple

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

STALL_SECONDS = 60
_HOW_TO_SEND = "Send images as files in the multipart field `files`."


class Upload(NamedTuple):
    """One file of a request, as a stretch of the temporary file that holds them all."""

    name: str
    spool: IO[bytes]
    start: int
    size: int

    def read(self) -> bytes:
        self.spool.seek(self.start)
        return self.spool.read(self.size)


async def receive_files(request: Request, spool: IO[bytes], max_files: int) -> list[Upload]:
    """Write the request's files to `spool` and list them, or raise an `HTTPException`."""
    kind, options = parse_options_header(request.headers.get("content-type"))
    if kind.lower() != b"multipart/form-data" or not options.get(b"boundary"):
        raise HTTPException(400, _HOW_TO_SEND)
    form = _Form(spool, max_files)
    loop = asyncio.get_running_loop()
    try:
        parser = form.parser(options[b"boundary"])
        async with asyncio.timeout(STALL_SECONDS) as timeout:
            async for chunk in request.stream():
                parser.write(chunk)
                timeout.reschedule(loop.time() + STALL_SECONDS)
    except FormParserError:
        raise HTTPException(400, f"The body is not valid multipart data. {_HOW_TO_SEND}") from None
    except TimeoutError:
        raise HTTPException(408, f"Nothing arrived for {STALL_SECONDS} seconds.") from None
    except ClientDisconnect:
        raise HTTPException(400, "The client hung up.") from None  # nobody hears it; nothing logs
    except OSError as error:
        raise HTTPException(507, f"Cannot store the request: {error.strerror}.") from None
    if not form.is_complete:
        raise HTTPException(400, "The body is cut off before its closing boundary. Send it again.")
    if not form.files:
        raise HTTPException(400, _HOW_TO_SEND)
    return form.files


class _Form:
    """Collects the parts called `files` from the parser's callbacks, and ignores other parts."""

    def __init__(self, spool: IO[bytes], max_files: int) -> None:
        self.files: list[Upload] = []
        self.is_complete = False
        self._spool, self._max_files = spool, max_files
        self._header = self._value = self._disposition = b""
        self._name: str | None = None  # of the file that is arriving
        self._start = 0

    def parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_header_field": self._on_header_field,
                "on_header_value": self._on_header_value,
                "on_header_end": self._on_header_end,
                "on_headers_finished": self._on_headers_finished,
                "on_part_data": self._on_part_data,
                "on_part_end": self._on_part_end,
                "on_end": self._on_end,
            },
        )

    def _on_header_field(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def _on_header_end(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition = self._value
        self._header = self._value = b""

    def _on_headers_finished(self) -> None:
        options = parse_options_header(self._disposition)[1]
        self._disposition = b""
        if options.get(b"name") != b"files":
            return
        if b"filename" not in options:
            raise HTTPException(400, _HOW_TO_SEND)
        if len(self.files) == self._max_files:
            raise HTTPException(400, f"Too many files: a request may hold {self._max_files}.")
        self._name, self._start = options[b"filename"].decode(errors="replace"), self._spool.tell()

    def _on_part_data(self, data: bytes, start: int, end: int) -> None:
        if self._name is not None:
            self._spool.write(data[start:end])

    def _on_part_end(self) -> None:
        if self._name is not None:
            size = self._spool.tell() - self._start
            self.files.append(Upload(self._name, self._spool, self._start, size))
        self._name = None

    def _on_end(self) -> None:
        self.is_complete = True
