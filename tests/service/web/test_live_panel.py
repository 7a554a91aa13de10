"""The Live panel."""

import re

from playwright.sync_api import expect

from serving import server
from web_ui import click_button, enroll_sample, get_microphone_states, open_panel, submit_text


def test_speaker_result_is_stated_for_last_voice_only(page, tenant_client):
    enroll_sample(tenant_client, "john", "john-1")
    open_panel(page, "Live")
    page.select_option("#live-task", "verify")
    submit_text(page, "#live-speaker", "nobody")
    expect(page.locator("#live-status .error")).to_contain_text("nobody")

    page.select_option("#live-task", "identify")
    click_button(page, "Listen")
    expect(page.locator("#live-language-result .headline")).to_have_text("English")
    expect(page.locator("#live-speaker-result .ranking")).to_contain_text("john")
    click_button(page, "Stop")
    expect(page.locator("#live-status")).to_have_text(re.compile(r"^Stopped after [\d.]+ s\.$"))
    expect(page.locator("#live-speaker-result")).to_contain_text("For the last voice heard only")
    assert get_microphone_states(page) == ["ended", "ended"]


def test_enrollment_audio_is_reported_as_shared(page, tenant_client):
    enroll_sample(tenant_client, "john", "john-2")
    open_panel(page, "Live")
    page.select_option("#live-task", "verify")
    submit_text(page, "#live-speaker", "john")
    expect(page.locator("#live-speaker-result .headline")).to_have_text("The same audio on both sides")


def test_server_shutdown_is_reported(open_tab, tmp_path):
    with server(tmp_path, "--threads", "1") as (process, client):
        tab = open_tab(client)
        tab.goto("/#live")
        click_button(tab, "Listen")
        expect(tab.locator("#live-language-result .headline")).to_have_text("English")
        process.terminate()
        expect(tab.locator("#live-status")).to_contain_text("The server shut down after")
        assert get_microphone_states(tab) == ["ended"]
