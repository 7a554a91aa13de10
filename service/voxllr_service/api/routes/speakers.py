"""Enrolments, their groups and their audit trail. These routes need a `manage` key."""

import asyncio
from functools import partial
from typing import Any

from fastapi import APIRouter, Depends, Response

from voxllr.errors import InputError
from voxllr.excerpt import WHOLE
from voxllr_service.api.call import Call, Manager
from voxllr_service.api.forms import BulkForm, EnrolForm, RecordingsForm, StoreForm
from voxllr_service.api.replies import BulkReply, EnrolledReply, RecordingsReply, SpeakerReply
from voxllr_service.api.routes.parameters import Cursor, GroupName, Limit, SpeakerId, Text, validate_query
from voxllr_service.speakers.bulk import BulkEnrolment
from voxllr_service.speakers.enrolments import Policy
from voxllr_service.speakers.recordings import Prepared
from voxllr_service.speakers.results import BulkResult, Enrolled
from voxllr_service.store.results import AuditPage, Groups, SpeakerPage

router = APIRouter(tags=["enrolment"], dependencies=[Depends(validate_query)])


_BINARY_CONTENT = {"schema": {"type": "string", "format": "binary"}}
_WAV_REPLY: dict[int | str, dict[str, Any]] = {
    # Client generators read a file only from `application/octet-stream`.
    200: {"content": {"audio/wav": _BINARY_CONTENT, "application/octet-stream": _BINARY_CONTENT}}
}


def _policy(call: Call, form: StoreForm, replace: bool = False) -> Policy:
    keep_audio = call.settings.keep_audio if form.keep_audio is None else form.keep_audio
    return Policy(keep_audio, form.force, replace, form.label if isinstance(form, RecordingsForm) else None)


def _build_enrolled_reply(call: Call, speaker: Enrolled, group: str | None) -> EnrolledReply:
    """Describe `speaker`, who first joins `group` if one is given."""
    if group:
        call.enrolments.groups.join(group, speaker.id)
        speaker = speaker.model_copy(update={"groups": call.enrolments.store.describe(speaker.id).groups})
    return EnrolledReply(bundle=call.bundle, **vars(speaker))


def _prepared(call: Call, form: RecordingsForm) -> list[Prepared]:
    if not form.audio and not form.voiceprint:
        raise InputError("audio: send at least one recording or voiceprint", code="missing_field", field="audio")
    given = [call.recording(upload, form.excerpt()) for upload in form.audio]
    given += [call.recording(upload, WHOLE, "voiceprint") for upload in form.voiceprint]
    return call.enrolments.prepare(call.selector(form.ignore), given, _policy(call, form))


@router.put(
    "/v1/speakers/{id}",
    status_code=201,
    responses={200: {"model": EnrolledReply, "description": "Replaced"}},
    openapi_extra=EnrolForm.documented(),
)
async def enrol(call: Manager, speaker_id: SpeakerId, response: Response) -> EnrolledReply:
    """Enrol a speaker. By default their speech is kept, so that the enrolment outlives the bundle."""
    form = await call.form(EnrolForm)

    def store_speaker() -> EnrolledReply:
        speaker, replaced = call.enrolments.enrol(speaker_id, _prepared(call, form), _policy(call, form, form.replace))
        response.status_code = 200 if replaced else 201
        return _build_enrolled_reply(call, speaker, form.group)

    return await call.run(store_speaker)


@router.post("/v1/speakers", openapi_extra=BulkForm.documented())
async def enrol_many(call: Manager) -> BulkReply:
    """Enrol every speaker of a map. If the request is cut off, send it again: who was enrolled is `unchanged`."""
    form, results = await call.form(BulkForm), dict[str, BulkResult]()

    def plan() -> BulkEnrolment:
        files, listing = call.files(form.audio, form.archive, form.excerpt()), (form.enrollments.read(), "enrollments")
        policy = _policy(call, form, form.replace)
        return BulkEnrolment(call.enrolments, call.selector(form.ignore), files, listing, policy, form.group)

    async def lane() -> None:
        for speaker_id in waiting:
            results[speaker_id] = await call.job(partial(bulk.enrol, speaker_id), "long")

    async with call.working():
        waiting = iter((bulk := await call.job(plan, "long")).models)
        try:
            async with asyncio.TaskGroup() as lanes:
                for _ in range(call.service.jobs.width):
                    lanes.create_task(lane())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
    return BulkReply(bundle=call.bundle, results=[results[speaker_id] for speaker_id in bulk.models])


@router.get("/v1/speakers")
def list_speakers(
    call: Manager, after: Cursor = "", limit: Limit = 100, group: Text = "", search: Text = ""
) -> SpeakerPage:
    """A page of speakers, in order of id: all, those of a `group`, or those whose id holds the text `search`."""
    return call.enrolments.store.page(after, limit, group, search)


@router.get("/v1/speakers/{id}")
def get_speaker(call: Manager, speaker_id: SpeakerId) -> SpeakerReply:
    """Describe an enrolment."""
    return SpeakerReply(bundle=call.bundle, **vars(call.enrolments.store.describe(speaker_id)))


@router.delete("/v1/speakers/{id}", status_code=204)
def delete_speaker(call: Manager, speaker_id: SpeakerId) -> None:
    """Erase a speaker's audio, voiceprints and memberships. The audit trail keeps only a keyed hash of the id."""
    call.enrolments.store.delete(speaker_id)


@router.post("/v1/speakers/{id}/recordings", openapi_extra=RecordingsForm.documented())
async def add_recordings(call: Manager, speaker_id: SpeakerId) -> EnrolledReply:
    """Add recordings to an enrolment. They must sound like its speaker, unless `force` is set."""
    form = await call.form(RecordingsForm)

    def store_recordings() -> EnrolledReply:
        speaker = call.enrolments.add(speaker_id, _prepared(call, form), _policy(call, form))
        return _build_enrolled_reply(call, speaker, form.group)

    return await call.run(store_recordings)


@router.get("/v1/speakers/{id}/recordings")
async def list_recordings(call: Manager, speaker_id: SpeakerId) -> RecordingsReply:
    """What an enrolment holds."""
    return RecordingsReply(
        bundle=call.bundle, recordings=await call.run(lambda: call.enrolments.recordings(speaker_id))
    )


@router.get("/v1/speakers/{id}/recordings/{recording}/audio", response_class=Response, responses=_WAV_REPLY)
async def get_recording_audio(call: Manager, speaker_id: SpeakerId, recording: str) -> Response:
    """The stored speech of one recording, without its pauses. The audit trail records the request."""
    content = await call.run(lambda: call.enrolments.read_wav(speaker_id, recording))
    return Response(content, media_type="audio/wav")


@router.delete("/v1/speakers/{id}/recordings/{recording}", status_code=204)
async def delete_recording(call: Manager, speaker_id: SpeakerId, recording: str) -> None:
    """Erase one recording of an enrolment that has several."""
    await call.run(lambda: call.enrolments.remove(speaker_id, recording))


@router.get("/v1/groups")
def list_groups(call: Manager) -> Groups:
    """The groups that have members."""
    return call.enrolments.groups.all()


@router.put("/v1/groups/{group}/{id}", status_code=204)
def join_group(call: Manager, group: GroupName, speaker_id: SpeakerId) -> None:
    """Put a speaker in a group."""
    call.enrolments.groups.join(group, speaker_id)


@router.delete("/v1/groups/{group}/{id}", status_code=204)
def leave_group(call: Manager, group: GroupName, speaker_id: SpeakerId) -> None:
    """Take a speaker out of a group."""
    call.enrolments.groups.leave(group, speaker_id)


@router.get("/v1/audit")
def audit(call: Manager, after: Cursor = "", limit: Limit = 100, speaker: Text = "") -> AuditPage:
    """A page of the audit trail: all of it, or what concerns one `speaker`."""
    return call.enrolments.trail.page(call.enrolments.scope, after, limit, speaker)
