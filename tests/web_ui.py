"""User actions on the web page, and inputs for its tests."""

from playwright.sync_api import expect

from helpers import SAMPLES, call, encode
from serving import sample


def submit_text(page, selector, text):
    page.fill(selector, text)
    page.press(selector, "Enter")


def submit_api_key(page, api_key):
    submit_text(page, "#key", api_key)
    expect(page.locator("#key-status")).to_have_text("The key is accepted.")


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def open_panel(page, name):
    page.get_by_role("link", name=name).click()
    expect(page.locator(f"#{name.lower()}")).to_be_visible()


def choose_file(page, input_name, file_name, content=None):
    """Choose `content`, by default the sample `file_name`, in the form `#{input_name}-recording`."""
    file = {"name": file_name, "mimeType": "", "buffer": content or (SAMPLES / file_name).read_bytes()}
    page.set_input_files(f"#{input_name}-recording .file-input", file)


def set_ignore(page, form_name, kind, name):
    page.select_option(f"#{form_name}-ignore select", kind)
    page.fill(f"#{form_name}-ignore [data-kind={kind}]", name)
    page.locator(f"#{form_name}-ignore [data-kind={kind}]").blur()


def get_microphone_states(page):
    return page.evaluate("microphoneTracks.map((track) => track.readyState)")


def make_two_party_wav():
    """Return a mono WAV file in which party 1 is `ljspeech` and party 2 is `john`."""
    return encode(call("ljspeech-1", "john-1").sum(axis=0), codec="pcm_s16le")


def enroll_sample(client, speaker_id, sample_name):
    client.put(f"/v1/speakers/{speaker_id}", files=[sample(sample_name)]).raise_for_status()
