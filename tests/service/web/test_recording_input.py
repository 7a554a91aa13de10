"""The recording input and its error messages, mostly on the Language panel."""

import re

import pytest
from playwright.sync_api import expect

from helpers import ROOT, SAMPLES, call, encode, speech
from web_ui import choose_file, click_button, submit_text


def test_stereo_call_has_lanes_and_next_file_resets_options(page):
    recording = page.locator("#language-recording")
    choose_file(page, "language", "call.wav", encode(call(), codec="pcm_s16le"))
    expected_lanes = [re.compile(f"channel {channel}English") for channel in (1, 2)]
    expect(recording.locator(".languages .lane")).to_have_text(expected_lanes)
    recording.get_by_text("Turns and their times").click()
    recording.get_by_role("button", name=re.compile(r"Play Party 2, 0:\d\d\.\d to")).first.click()
    expect(recording.locator(".play")).to_have_text("Pause")

    recording.get_by_role("combobox", name="Channel").select_option("2")
    expect(recording.locator(".parties .lane")).to_have_text([re.compile("One voice")])
    choose_file(page, "language", "john-1.ogg")
    expect(page.locator("#language-result .headline")).to_have_text("English")
    expect(recording.locator("[name=channel]")).to_have_value("")
    expect(recording.locator(".file-input")).to_have_value("")  # so that the same file can be chosen again


def test_headerless_file_is_scored_without_playback(page):
    recording = page.locator("#language-recording")
    choose_file(page, "language", "call.bin", (speech() * 32767).astype("<i2").tobytes())
    expect(recording.locator(".status")).to_contain_text(re.compile(r"^call\.bin: .*choose its coding under"))
    recording.get_by_text("How to read the file", exact=True).click()
    recording.get_by_label("Coding").select_option("pcm_s16le")
    submit_text(page, "#language-recording [name=sample_rate]", "16000")
    expect(page.locator("#language-result .headline")).to_have_text("English")
    expect(recording).to_contain_text("cannot draw or play")


def test_all_is_accepted_as_language_candidates(page):
    choose_file(page, "language", "john-1.ogg")
    submit_text(page, "#language-candidates", "de,nl")
    expect(page.locator("#language-result .headline")).to_have_text("Another language")
    submit_text(page, "#language-candidates", " All ")
    expect(page.locator("#language-result .headline")).to_have_text("English")


@pytest.mark.parametrize("change", ["rename", "overwrite"])
def test_file_changed_on_disk_is_reported_as_unreadable(page, tmp_path, change):
    path = tmp_path / "call.ogg"
    path.write_bytes((SAMPLES / "john-1.ogg").read_bytes())
    page.set_input_files("#language-recording .file-input", path)
    expect(page.locator("#language-result .headline")).to_have_text("English")
    if change == "rename":
        path.rename(tmp_path / "renamed.ogg")
    else:
        path.write_bytes((SAMPLES / "john-2.ogg").read_bytes())
    click_button(page, "Apply")
    expect(page.locator("#language-result")).to_contain_text("call.ogg cannot be read")


def test_network_errors_are_distinguished_and_retryable(page):
    result = page.locator("#language-result")
    choose_file(page, "language", "john-1.ogg")
    expect(result.locator(".headline")).to_have_text("English")
    page.route("**/v1/language?*", lambda route: route.abort(), times=2)
    submit_text(page, "#language-candidates", "en,nl")
    expect(result).to_contain_text("The server is running, but the connection closed")
    page.route("**/healthz", lambda route: route.abort(), times=1)
    click_button(page, "Try again")
    expect(result).to_contain_text("The server cannot be reached")
    click_button(page, "Try again")
    expect(result).to_contain_text("Dutch")


def test_error_text_is_selected_by_code(page):
    status = page.locator("#language-recording .status")
    problem = {"detail": "any text", "code": "empty_time_range", "parameters": {"seconds": 3, "file_name": "<b>.ogg"}}
    page.route("**/v1/diarize?*", lambda route: route.fulfill(status=422, json=problem))
    choose_file(page, "language", "john-1.ogg")
    expect(status).to_have_text("<b>.ogg: the excerpt is empty: the audio lasts 3.0 s.")
    problem["code"] = "a_future_code"
    choose_file(page, "language", "john-1.ogg")
    expect(status).to_have_text("Any text.")


def test_every_translated_code_exists_in_server_source(page):
    codes = page.evaluate("import('./web/common/messages.js').then((module) => Object.keys(module.SERVER_MESSAGES))")
    source = "".join(path.read_text() for package in ("models", "service") for path in (ROOT / package).rglob("*.py"))
    assert codes
    assert [code for code in codes if f'"{code}"' not in source] == []
