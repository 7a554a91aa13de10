"""The Compare panel."""

import hashlib
import re

import numpy as np
from playwright.sync_api import expect

from helpers import SAMPLES, encode, page_text, silence, speech
from web_ui import choose_file, click_button, get_microphone_states, make_two_party_wav, open_panel, submit_text


def drag_waveform(page, recording, start_fraction, end_fraction):
    recording.scroll_into_view_if_needed()
    box = recording.locator(".waveform").bounding_box()
    page.mouse.move(box["x"] + start_fraction * box["width"], box["y"] + 30)
    page.mouse.down()
    page.mouse.move(box["x"] + end_fraction * box["width"], box["y"] + 30, steps=5)
    page.mouse.up()


def test_known_recording_with_two_parties_needs_party_or_excerpt(page):
    open_panel(page, "Compare")
    result = page.locator("#compare-result")
    known_recording = page.locator("#known-recording")
    choose_file(page, "known", "both.wav", make_two_party_wav())
    choose_file(page, "questioned", "john-2.ogg")
    expect(result).to_contain_text("Known recording (both.wav) has 2 voices")
    known_recording.get_by_role("radio", name="Party 1").check()
    expect(result.locator(".headline")).to_have_text("Different speakers")

    drag_waveform(page, known_recording, 0.55, 0.99)
    expect(result.locator(".headline")).to_have_text("Same speaker")
    expect(known_recording.locator("[name=party]:checked")).to_have_count(0)

    with page.expect_download() as download:
        submit_text(page, "#population", "men who read aloud")
    report_text = page_text(download.value.path().read_text())
    assert "both.wav" in report_text
    assert "men who read aloud" in report_text
    assert "Known recording (" not in report_text


def test_errors_name_the_recording(page):
    open_panel(page, "Compare")
    result = page.locator("#compare-result")
    choose_file(page, "known", "john-2.ogg")
    choose_file(page, "questioned", "trials.txt")
    expect(result).to_contain_text("Questioned recording (trials.txt) was not read")
    expect(page.locator("#questioned-recording .status")).to_contain_text("not audio")
    choose_file(page, "questioned", "quiet.wav", encode(silence(2)))
    expect(result).to_have_text("Too little speechQuestioned recording (quiet.wav) has 0.0 s of speech.")
    submit_text(page, "#questioned-recording [name=start]", "50")
    expect(result).to_contain_text("Questioned recording (quiet.wav): the excerpt is empty")
    choose_file(page, "questioned", "both.wav", make_two_party_wav())
    expect(result.locator(".headline")).to_have_text("Same speaker")
    submit_text(page, "#questioned-recording [name=start]", "1")
    expect(result).to_contain_text("More than one voiceQuestioned recording (both.wav) has several voices")


def test_mean_over_parties_is_distinguished_from_one_party(page):
    open_panel(page, "Compare")
    result = page.locator("#compare-result")
    choose_file(page, "known", "john-2.ogg")
    choose_file(page, "questioned", "both.wav", make_two_party_wav())
    expect(result).to_contain_text("party 2 is the closest. The LLR is for any party")
    expect(result).not_to_contain_text("is scored on party")
    page.locator("#questioned-recording").get_by_role("radio", name="Party 2").check()
    expect(result).to_contain_text("is scored on party 2 alone")
    expect(result).not_to_contain_text("any party")


def test_ignored_file_removes_party_and_is_reported(page):
    open_panel(page, "Compare")
    result = page.locator("#compare-result")
    choose_file(page, "known", "both.wav", make_two_party_wav())
    choose_file(page, "questioned", "john-2.ogg")
    page.select_option("#compare-ignore select", "file")
    expect(result).to_have_text("Choose the file to leave out.")
    page.set_input_files("#compare-ignore [type=file]", SAMPLES / "ljspeech-2.ogg")
    expect(result.locator(".headline")).to_have_text("Same speaker")
    expect(result).to_contain_text(re.compile(r"Known recording \(both\.wav\): party 1 \(.* s\) was left out"))


def test_excluded_shared_audio_is_reported(page):
    open_panel(page, "Compare")
    result = page.locator("#compare-result")
    for input_name, sample_name in (("known", "john-1"), ("questioned", "john-2")):
        samples = np.concatenate([speech("ljspeech-1"), speech(sample_name)])
        choose_file(page, input_name, "call.wav", encode(samples, codec="pcm_s16le"))
        submit_text(page, f"#{input_name}-recording [name=start]", "0.01")  # an excerpt, so that no party is needed
    expect(result.locator(".scale")).to_be_visible()
    expect(result).to_contain_text("some of the same audio. It was set aside")


def test_prior_accepts_exact_values_and_rejects_certainty(page):
    open_panel(page, "Compare")
    result = page.locator("#compare-result")
    choose_file(page, "known", "john-1.ogg")
    choose_file(page, "questioned", "john-2.ogg")
    expect(result).to_contain_text("From a prior of 5.0%")
    page.fill("#prior-slider", "0")
    expect(result).to_contain_text("From a prior of 50.0%")
    submit_text(page, "#prior", "33.3")
    expect(result).to_contain_text("From a prior of 33.3%")
    submit_text(page, "#prior", "100")
    expect(result).to_have_text("Enter a prior above 0% and below 100%.")


def test_saved_microphone_recording_has_the_report_hash(page):
    open_panel(page, "Compare")
    choose_file(page, "known", "john-1.ogg")
    expect(page.locator("#known-recording .save")).to_be_hidden()
    record_button = page.locator("#questioned-recording .record")
    record_button.dblclick()
    expect(record_button).to_have_text(re.compile(r"Stop 0:(0[3-9]|[1-5])"))
    record_button.dblclick()
    with page.expect_download() as report_download:
        click_button(page, "Download case report")
    assert get_microphone_states(page) == ["ended"]  # Each double click counted once.

    with page.expect_download() as audio_download:
        click_button(page, "Save recording")
    report_text = page_text(report_download.value.path().read_text())
    assert audio_download.value.suggested_filename in report_text
    assert hashlib.sha256(audio_download.value.path().read_bytes()).hexdigest() in report_text


def test_marked_segments_and_case_details_reach_the_report(page):
    open_panel(page, "Compare")
    recording = page.locator("#questioned-recording")
    segments_input = recording.locator("[name=segments]")
    choose_file(page, "known", "john-1.ogg")
    choose_file(page, "questioned", "john-2.ogg")
    expect(page.locator("#compare-result .headline")).to_be_visible()
    drag_waveform(page, recording, 0.6, 0.9)
    recording.get_by_label("Mark several").check()
    drag_waveform(page, recording, 0.1, 0.4)
    expect(segments_input).to_have_value(re.compile(r"^0\.\d+-2\.\d+,4\.\d+-6\.\d+$"))
    submit_text(page, "#questioned-recording [name=segments]", "0-1,2-4,5-7")
    expect(recording.locator("[part~=region]")).to_have_count(3)

    page.get_by_text("Details of the case").click()
    page.get_by_label("Case number").fill("27/14")
    with page.expect_download() as download:
        click_button(page, "Download case report")
    assert download.value.suggested_filename == "case-27-14.html"
    assert "0.000 to 1.000 s, 2.000 to 4.000 s, 5.000 to 7.000 s" in page_text(download.value.path().read_text())

    recording.get_by_role("button", name="Use all of it").click()
    expect(segments_input).to_have_value("")
    expect(recording.locator("[part~=region]")).to_have_count(0)
