"""Chromium and a server for each module, and a separate tenant for each test.

The browser's scope is the module, because Playwright runs an event loop in this thread until it is closed.
"""

import shutil
import uuid
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from helpers import encode, run, speech
from serving import server

# Collects every track that the page opens, so that a test can check whether the microphone was released.
TRACK_MICROPHONE_SCRIPT = """
    const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    window.microphoneTracks = [];
    navigator.mediaDevices.getUserMedia = async (constraints) => {
        const stream = await getUserMedia(constraints);
        microphoneTracks.push(...stream.getTracks());
        return stream;
    };
"""


@pytest.fixture(scope="module")
def server_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("web")


@pytest.fixture(scope="module")
def browser(server_directory):
    """Its microphone plays the sample `john-2` in a loop."""
    if not (chromium_path := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    microphone_path = server_directory / "microphone.wav"
    microphone_path.write_bytes(encode(speech("john-2"), codec="pcm_s16le"))
    flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone_path}",
    ]
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path, args=flags)


@pytest.fixture(scope="module")
def server_client(browser, server_directory):
    with server(server_directory, "--threads", "1") as (_, client):
        yield client


@pytest.fixture
def create_api_key(server_client, server_directory):
    """Each key belongs to a new tenant."""
    database_flags = "--database-url", f"sqlite:///{server_directory}/speakers.db"

    def create_key(role="manage"):
        return run("keys", "add", "--tenant", uuid.uuid4().hex, "--role", role, *database_flags).stdout.strip()

    return create_key


@pytest.fixture
def api_key(create_api_key):
    return create_api_key()


@pytest.fixture
def tenant_client(server_client, api_key):
    server_client.headers["Authorization"] = f"Bearer {api_key}"
    return server_client


@pytest.fixture
def open_tab(browser):
    """Fails the test on a script error, a Content-Security-Policy violation or a request to another host."""
    failures = []

    def open_tab_on(client):
        base_url = str(client.base_url)

        def check_request(request):
            if not request.url.removeprefix("blob:").startswith((base_url, "data:")):
                failures.append(request.url)

        tab = contexts.enter_context(browser.new_context(base_url=base_url)).new_page()
        tab.set_default_timeout(60_000)
        tab.add_init_script(TRACK_MICROPHONE_SCRIPT)
        tab.on("request", check_request)
        tab.on("pageerror", lambda error: failures.append(f"{error.name}: {error.message} {error.stack}"))
        tab.on("console", lambda message: "Security Policy" in message.text and failures.append(message.text))
        return tab

    with ExitStack() as contexts:
        yield open_tab_on
    assert not failures


@pytest.fixture
def tab(open_tab, server_client):
    """A blank tab. Playwright dismisses its dialogs unless the test adds a listener."""
    return open_tab(server_client)


@pytest.fixture
def page(tab, api_key):
    """The page, with the key of this test's tenant."""
    tab.goto(f"/#key={api_key}")
    expect(tab.locator("#key-status")).to_have_text("The key is accepted.")
    return tab
