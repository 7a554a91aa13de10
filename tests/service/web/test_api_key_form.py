"""How the page and /docs get an API key, and what they show without one."""

import json
import re

from playwright.sync_api import expect

from helpers import SAMPLES
from serving import get_key, server
from web_ui import choose_file, click_button, enroll_sample, open_panel, set_ignore, submit_api_key, submit_text


def test_key_link_is_removed_from_url_and_survives_reload(tab, api_key, tenant_client):
    enroll_sample(tenant_client, "john", "john-1")
    tab.goto("/")
    tab.goto(f"/#key={api_key}")  # a change of fragment, with no page load
    expect(tab.locator("#key-status")).to_have_text("The key is accepted.")
    assert api_key not in tab.url

    tab.reload()
    open_panel(tab, "Speakers")
    expect(tab.locator("#speaker-list strong")).to_have_text("john")


def test_default_server_scores_without_key_and_explains_key_for_store(open_tab, tmp_path):
    with server(tmp_path, "--threads", "1") as (_, client):
        tab = open_tab(client)
        tab.goto("/")
        choose_file(tab, "language", "john-1.ogg")
        expect(tab.locator("#language-result .headline")).to_have_text("English")
        expect(tab.locator("#key-form")).to_be_hidden()

        open_panel(tab, "Speakers")
        expect(tab.locator("#key-status")).to_contain_text("Language and Compare work without one")
        expect(tab.get_by_text("voxllr keys show")).to_be_visible()
        submit_text(tab, "#key", "wrong")
        expect(tab.locator("#speaker-list")).to_contain_text("wrong or revoked")
        expect(tab.locator("#key-status")).to_have_text("This key is wrong or revoked.")
        submit_api_key(tab, get_key(client))
        expect(tab.locator("#speaker-list")).to_have_text("No speakers are enrolled yet.")


def test_score_key_hides_speaker_management(tab, create_api_key):
    tab.goto(f"/#key={create_api_key('score')}")
    open_panel(tab, "Speakers")
    expect(tab.locator("#speaker-list")).to_contain_text("may score recordings, but not list")
    expect(tab.locator("#enroll-card")).to_be_hidden()


def test_server_with_configured_keys_scores_after_valid_key(open_tab, tmp_path):
    with server(tmp_path, "--threads", "1", api_keys="the-configured-api-key") as (_, client):
        tab = open_tab(client)
        tab.goto("/")
        expect(tab.locator("#key-status")).to_have_text("This server needs an API key.")
        choose_file(tab, "language", "john-1.ogg")
        for wrong_key in ("wrong", "ключ"):
            submit_text(tab, "#key", wrong_key)
            expect(tab.locator("#key-status")).to_have_text("This key is wrong or revoked.")
            expect(tab.locator("#language-recording .status")).to_contain_text("wrong or revoked")

        submit_api_key(tab, "the-configured-api-key")
        expect(tab.locator("#language-result .headline")).to_have_text("English")
        expect(tab.locator(".error:not(:empty)")).to_have_count(0)


def test_key_change_removes_previous_tenant_names(page, create_api_key):
    open_panel(page, "Speakers")
    choose_file(page, "speaker", "john-1.ogg")
    page.fill("#enroll-group", "secret-group")
    submit_text(page, "#speaker-id", "secret-speaker")
    expect(page.locator("#speaker-list .badge")).to_have_text("secret-group")
    set_ignore(page, "enroll", "speaker", "secret-speaker")
    page.focus("#identify-group")
    expect(page.locator("#groups option")).to_have_count(1)
    open_panel(page, "Live")
    page.select_option("#live-task", "verify")
    submit_text(page, "#live-speaker", "secret-speaker")
    expect(page.locator("#live-speaker-result")).to_contain_text("secret-speaker")

    submit_api_key(page, create_api_key())
    expect(page.locator("#listen")).to_have_text("Listen")  # The stream's `final` message has arrived.
    assert "secret" not in page.content()
    assert "secret" not in page.locator("input").evaluate_all("inputs => inputs.map((input) => input.value).join()")


def test_swagger_form_sends_only_files_and_the_page_key(page, api_key):
    page.goto("/docs#/speaker/verify")
    click_button(page, "Try it out")

    def get_field_values():
        fields = page.locator("tr.parameters :is(input, select)")
        return set(fields.evaluate_all("fields => fields.map((field) => field.value)"))

    expect(page.locator("[data-property-name=prior]")).to_contain_text("Default: 0.05")
    assert get_field_values() == {""}
    assert not page.locator(".json-schema-form-item").count()
    page.fill("[data-property-name=test_end] input", "1")
    click_button(page, "Reset")
    expect(page.locator("[data-property-name=test_end] input")).to_have_value("")
    assert get_field_values() == {""}

    page.click("[data-property-name=enroll] button")
    page.set_input_files("[data-property-name=enroll] input", SAMPLES / "john-1.ogg")
    page.set_input_files("[data-property-name=test] input", SAMPLES / "john-2.ogg")
    click_button(page, "Execute")
    assert json.loads(page.inner_text(".live-responses-table .highlight-code pre"))["decision"] == "same"
    curl_command = page.inner_text(".curl-command")
    assert re.findall(r"-F '(\w+)=", curl_command) == ["enroll", "test"]
    assert f"Bearer {api_key}" in curl_command
