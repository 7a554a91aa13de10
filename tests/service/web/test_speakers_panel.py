"""The Speakers panel: identification, enrollment and the speaker list."""

import re

import pytest
from playwright.sync_api import expect

from helpers import encode, silence
from serving import sample
from web_ui import choose_file, click_button, enroll_sample, make_two_party_wav, open_panel, set_ignore, submit_text


def accept_next_dialog(page):
    page.once("dialog", lambda dialog: dialog.accept())


def list_recording_labels(client, speaker_id):
    return [
        recording["label"] for recording in client.get(f"/v1/speakers/{speaker_id}/recordings").json()["recordings"]
    ]


def identify_with_mock_response(page, speaker_id, llr, decision):
    candidate = {"id": speaker_id, "status": "ok", "llr": llr, "posterior": 0.1}
    response = {
        "status": "ok",
        "decision": decision,
        "threshold": 6.9,
        "matches": [],
        "speakers": [candidate],
        "nobody_posterior": 0.9,
        "enrolled": 100,
        "parties": [],
    }
    page.route("**/v1/identify?*", lambda route: route.fulfill(json=response))
    open_panel(page, "Speakers")
    choose_file(page, "speaker", f"{speaker_id}.wav", encode(silence(1)))
    click_button(page, "Identify")


def test_enrolled_speaker_is_identified_and_other_voice_needs_force(page):
    open_panel(page, "Speakers")
    enroll_result = page.locator("#enroll-result")
    identify_result = page.locator("#identify-result")
    speaker_id = "<img src=x> zoë?"
    choose_file(page, "speaker", "john-1.ogg")
    click_button(page, "Identify")
    expect(identify_result).to_have_text("No speakers are enrolled yet")
    page.fill("#speaker-id", speaker_id)
    page.dblclick("#enroll-form button")
    expect(page.locator("#speaker-list strong")).to_have_text(speaker_id)
    expect(enroll_result).to_contain_text(f"{speaker_id} is enrolled with 1 recording")
    click_button(page, "Identify")
    expect(identify_result).to_contain_text(f"repeats enrollment audio of {speaker_id}")

    choose_file(page, "speaker", "john-2.ogg")
    click_button(page, "Identify")
    expect(identify_result.locator(".headline")).to_have_text(f"Match: {speaker_id}")
    choose_file(page, "speaker", "ljspeech-1.ogg")
    expect(identify_result).to_be_empty()
    click_button(page, "Identify")
    expect(identify_result.locator(".headline")).to_have_text("No match")

    page.press("#speaker-id", "Enter")
    click_button(page, "Add this recording")
    expect(enroll_result.locator(".error")).to_contain_text("does not sound like")
    click_button(page, "Add it anyway")
    expect(page.locator("#speaker-list summary")).to_contain_text("2 recordings")


def test_replace_erases_only_after_confirmation(page, tenant_client):
    enroll_sample(tenant_client, "john", "john-1")
    open_panel(page, "Speakers")
    choose_file(page, "speaker", "john-2.ogg")
    submit_text(page, "#speaker-id", "john")
    dialog_messages = []

    def dismiss_dialog(dialog):
        dialog_messages.append(dialog.message)
        dialog.dismiss()

    page.once("dialog", dismiss_dialog)
    click_button(page, "Replace the enrollment")
    expect(page.locator("#enroll-result")).to_contain_text("was not changed")
    assert "Erase the 1 recording of john" in dialog_messages[0]
    assert list_recording_labels(tenant_client, "john") == ["john-1.ogg"]

    page.press("#speaker-id", "Enter")
    accept_next_dialog(page)
    click_button(page, "Replace the enrollment")
    expect(page.locator("#enroll-result")).to_contain_text("john is enrolled with 1 recording")
    assert list_recording_labels(tenant_client, "john") == ["john-2.ogg"]


def test_deletion_clears_enrollment_and_identification_results(page):
    open_panel(page, "Speakers")
    choose_file(page, "speaker", "john-1.ogg")
    submit_text(page, "#speaker-id", "john")
    expect(page.locator("#enroll-result")).to_contain_text("john is enrolled")
    click_button(page, "Identify")
    expect(page.locator("#identify-result")).to_contain_text("john")
    page.click("#speaker-list summary")
    accept_next_dialog(page)
    click_button(page, "Delete speaker")
    expect(page.locator("#speaker-list")).to_have_text("No speakers are enrolled yet.")
    expect(page.locator("#enroll-result")).to_be_empty()
    expect(page.locator("#identify-result")).to_be_empty()


def test_stored_recordings_have_label_date_playback_and_deletion(page, tenant_client):
    enroll_sample(tenant_client, "john", "john-1")
    form = {"keep_audio": "false", "label": "<i>call</i>"}
    tenant_client.post("/v1/speakers/john/recordings", files=[sample("john-2")], data=form).raise_for_status()
    open_panel(page, "Speakers")
    page.click("#speaker-list summary")
    items = page.locator(".recordings li")
    expect(items.filter(has_text="john-1.ogg")).to_contain_text(re.compile(r"added \w+ \d+, 20\d\d"))
    expect(items.filter(has_text="<i>call</i>")).to_contain_text("audio not kept")
    expect(items.get_by_role("button", name="Play")).to_have_count(1)

    click_button(page, "Play john-1.ogg")
    expect(items.locator("audio")).not_to_have_js_property("currentTime", 0)
    accept_next_dialog(page)
    click_button(page, "Erase <i>call</i>")
    expect(page.locator("#speaker-list summary")).to_contain_text("1 recording,")
    assert list_recording_labels(tenant_client, "john") == ["john-1.ogg"]


def test_enrollment_ignores_group_and_joins_group(page, tenant_client):
    enroll_sample(tenant_client, "linda", "ljspeech-2")
    tenant_client.put("/v1/groups/agents/linda").raise_for_status()
    open_panel(page, "Speakers")
    choose_file(page, "speaker", "both.wav", make_two_party_wav())
    set_ignore(page, "enroll", "group", "agents")
    page.fill("#enroll-group", "callers")
    submit_text(page, "#speaker-id", "john")
    expect(page.locator("#enroll-result")).to_contain_text("was left out: it matches linda of agents")
    assert tenant_client.get("/v1/speakers/john").json()["groups"] == ["callers"]


def test_identification_names_every_match_unless_ignored(page, tenant_client):
    enroll_sample(tenant_client, "linda", "ljspeech-2")
    enroll_sample(tenant_client, "john", "john-2")
    open_panel(page, "Speakers")
    result = page.locator("#identify-result")
    choose_file(page, "speaker", "both.wav", make_two_party_wav())
    click_button(page, "Identify")
    expect(result.locator(".headline")).to_have_text(re.compile("Matches: (linda and john|john and linda)"))
    expect(result).to_contain_text("john (party 2)")
    set_ignore(page, "identify", "speaker", "linda")
    click_button(page, "Identify")
    expect(result.locator(".headline")).to_have_text("Match: john")
    expect(result).to_contain_text("was left out: it matches linda")


@pytest.mark.parametrize(
    ("decision", "expected_headline"), [("different", "No match"), ("inconclusive", "Inconclusive")]
)
def test_positive_llr_below_threshold_is_stated_as_weak_evidence(page, decision, expected_headline):
    identify_with_mock_response(page, "john", 2.4, decision)
    result = page.locator("#identify-result")
    expect(result.locator(".headline")).to_have_text(expected_headline)
    expect(result).to_contain_text("11 times more likely if john speaks")
    expect(result).to_contain_text("too weak to name them")
    expect(result).not_to_contain_text("someone else", ignore_case=True)


def test_long_names_do_not_overflow_phone_width(page):
    page.set_viewport_size({"width": 340, "height": 700})
    identify_with_mock_response(page, "john" * 30, 1.7, "inconclusive")
    expect(page.locator("#identify-result .headline")).to_be_visible()
    for panel_name in ("Speakers", "Language", "Compare", "Live"):
        open_panel(page, panel_name)
        page.locator(f"#{panel_name.lower()} .ignore select").first.select_option("group")
        assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_speaker_list_pagination_search_and_groups(page, tenant_client):
    voiceprint = tenant_client.post("/v1/voiceprints", files=[sample("john-1")]).json()["voiceprint"]
    for index in range(11):
        tenant_client.put(f"/v1/speakers/caller-{index:02}", files={"voiceprint": voiceprint}).raise_for_status()
    open_panel(page, "Speakers")
    speaker_ids = page.locator("#speaker-list strong")
    expect(page.locator("#page-range")).to_have_text("1 to 10 of 11 speakers")
    click_button(page, "Next")
    expect(speaker_ids).to_have_text(["caller-10"])
    speaker_ids.click()
    accept_next_dialog(page)
    click_button(page, "Delete speaker")
    expect(page.locator("#page-range")).to_have_text("1 to 10 of 10 speakers")

    page.fill("#search", "-03")
    expect(speaker_ids).to_have_text(["caller-03"])
    speaker_ids.click()
    submit_text(page, "#speaker-list input", "watch list")
    expect(page.locator("#speaker-list .badge")).to_have_text("watch list")
    page.fill("#search", "")
    expect(speaker_ids).to_have_count(10)
    page.select_option("#group-filter", "watch list")
    expect(speaker_ids).to_have_text(["caller-03"])
    click_button(page, "Leave watch list")
    expect(speaker_ids).to_have_count(10)
