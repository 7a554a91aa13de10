"""Live audio over a WebSocket.

Nothing is read from a client while its audio is scored or its results wait to be sent. So a flood or a slow reader
fills only that connection's buffers.
"""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from itertools import count

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from starlette.types import Message

from voxllr.errors import InputError, LimitError
from voxllr.live.stream import Update
from voxllr_service.api.call import Call
from voxllr_service.api.forms import StreamForm
from voxllr_service.api.problems import HttpError
from voxllr_service.settings import MEGABYTE, ServiceSettings
from voxllr_service.speakers.live import EnrolledStream

router = APIRouter()

_COMPLETE, _GOING_AWAY = 1000, 1001  # close codes
_SLICE_BYTES = 1 << 16  # of a frame, whose headers are parsed on the event loop at a time
_BURST = 100  # frames that are taken from a full buffer before the event loop serves others


def _open(call: Call, form: StreamForm) -> EnrolledStream:
    return EnrolledStream(
        call.enrolments,
        call.index,
        form.speaker,
        form.question if form.identify or form.group else None,
        language=form.language and call.recognizer.candidates(form.languages, form.priors, form.open_set),
        costs=form.costs,
        ignore=call.voices(form.ignore),
        **asdict(form.excerpt()),
    )


def _content(message: Message, socket: WebSocket, settings: ServiceSettings) -> bytes | None:
    """A message's audio, or None at the end."""
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    socket.scope["confirm_key"]()
    if (content := message.get("bytes")) is not None:
        if len(content) > settings.max_frame_mb * MEGABYTE:
            raise LimitError(
                f"a frame is larger than the limit of {settings.max_frame_mb:g} MB; send smaller ones",
                code="frame_too_large",
                limit_mb=settings.max_frame_mb,
            )
        return content
    with suppress(ValueError, RecursionError):
        match json.loads(message["text"]):
            case {"type": "end"}:
                return None
            case {"type": "key", "key": key}:  # it was not needed
                socket.scope["confirm_key"](str(key).strip().encode())
                return b""
    raise InputError('send audio in binary frames, and then the text {"type": "end"}', code="invalid_stream_message")


async def _in_time(sending: Awaitable[None], seconds: float) -> None:
    try:
        await asyncio.wait_for(sending, seconds)
    except TimeoutError:
        raise HttpError(
            408, f"no result was read for {seconds:g} s", code="stream_read_timeout", limit=seconds
        ) from None


def _count(call: Call, final: Update) -> None:
    if language := final.language:
        call.counted("language", language.status, [score.llr for score in language.scores[:1]])
    if final.verify:
        call.verified(final.verify)
    if final.identify:
        call.identified(final.identify)


@router.get("/v1/stream", include_in_schema=False)
async def not_upgraded() -> None:
    raise HttpError(
        426,
        "this is a WebSocket; a proxy must pass on the Upgrade header",
        code="websocket_required",
        headers={"Upgrade": "websocket"},
    )


@router.websocket("/v1/stream")
async def stream(socket: WebSocket) -> None:
    await socket.accept()
    call, form = Call(socket), StreamForm.parse((), socket.query_params.multi_items())
    settings, streams, opened = call.settings, call.service.streams, time.monotonic()

    async def answer(work: Callable[[], Update | None]) -> None:
        socket.scope["confirm_key"]()
        if text := await call.job(lambda: (update := work()) and live.message(update), "live"):
            await _in_time(socket.send_text(text), settings.stream_idle_seconds)

    async def add_audio(content: bytes) -> None:
        decoder.add(content)
        permit.resize(decoder.channel_count)
        if max(decoder.received_seconds, time.monotonic() - opened) > settings.max_stream_seconds:
            raise LimitError(
                f"the stream is longer than the limit of {settings.max_stream_seconds:g} s",
                code="stream_too_long",
                limit=settings.max_stream_seconds,
            )
        while decoder.ready:
            await answer(lambda: next(live.stream.updates(), None))

    def finish() -> Update:
        _count(call, final := live.stream.finish())
        return final

    with streams.opened(call.key.tenant) as permit, call.metrics.streams.track_inprogress():
        live = await call.job(partial(_open, call, form), "live")
        decoder = live.stream.decoder
        socket.scope["cleanup"].callback(lambda: call.metrics.audio.inc(decoder.received_seconds))
        for number in count(1):
            message = await streams.next_message(socket)
            if message is None or (content := _content(message, socket, settings)) is None:
                break
            await add_audio(content[:_SLICE_BYTES])
            for start in range(_SLICE_BYTES, len(content), _SLICE_BYTES):
                await asyncio.sleep(0)
                await add_audio(content[start : start + _SLICE_BYTES])
            if not number % _BURST:
                await asyncio.sleep(0)
        await answer(finish)
        await _in_time(socket.close(_COMPLETE if message else _GOING_AWAY), settings.stream_idle_seconds)
