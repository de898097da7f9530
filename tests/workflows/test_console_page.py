"""The page, in a real browser."""

import shutil

import numpy as np
import pytest

from rl_robot.control.gamepad import Hand
from rl_robot.workflows.console.server import Server
from tests.graph.harness import until
from tests.workflows.console_rig import TOKEN, Rig

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
OFFLINE = "gpu quic background-networking component-update sync"
MARKUP = '<img src=x onerror="document.title=1"><b>pick</b> &amp;'


@pytest.fixture(scope="module")
def browser():
    if not (path := next(filter(None, map(shutil.which, BROWSERS)), None)):
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        flags = [f"--disable-{name}" for name in OFFLINE.split()]
        yield driver.chromium.launch(executable_path=path, args=flags).new_context()


@pytest.fixture
def rig(tmp_path, monkeypatch):
    with Rig(tmp_path, monkeypatch) as rig:
        yield rig


@pytest.fixture
def page(browser, rig):
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
    page.goto(rig.url)
    expect(page.locator("#hand")).to_have_text("released")
    yield page
    page.close()
    assert not errors


def drive_forward(page, rig):
    rig.hands.clear()
    page.keyboard.down("Shift")
    page.keyboard.down("KeyW")
    until(lambda: rig.hands.count(Hand(True, (1, 0, 0, 0, 0, 0), 0)) > 2)


def assert_let_go(page, rig):
    until(lambda: rig.hands[-1] == Hand(False))
    count = len(rig.hands)
    page.keyboard.down("KeyW")  # a key that repeats takes no new hold
    page.wait_for_timeout(200)
    assert len(rig.hands) == count
    page.keyboard.up("KeyW")
    page.keyboard.up("Shift")


def test_markup_stays_text(page, rig):
    rig.desk.arm.set(MARKUP)
    rig.ask(MARKUP, "constructor", task=MARKUP, phase=MARKUP, question=MARKUP, reason=MARKUP)
    for name in ("task", "phase", "question", "reason", "stopped", "choices"):
        expect(page.locator(f"#{name}")).to_contain_text(MARKUP)
    assert page.locator("img, b").count() == 0
    page.get_by_role("button", name="constructor").click()
    assert until(lambda: rig.decisions) == [("constructor", [])]


def test_decisions_are_made_once_by_button_or_key_and_stop_says_if_it_failed(page, rig):
    rig.ask("confirm", "success", "failure", question="well?")
    page.get_by_role("button", name="Failure").dblclick()
    until(lambda: rig.decisions)
    for _ in range(3):
        page.keyboard.down("Enter")
    until(lambda: len(rig.decisions) > 1)
    page.keyboard.press("Space")
    expect(page.locator("#answer")).to_contain_text("acknowledged the stop")
    rig.arm_answers = False
    page.get_by_role("button", name="STOP").click()
    expect(page.locator("#unstopped")).to_contain_text("NOT acknowledged")
    assert (rig.stops, rig.decisions) == (2, [("failure", []), ("confirm", [])])


def test_the_picture_shows_where_to_place_and_selects_in_image_pixels(page, rig):
    rig.desk.camera.set(lambda: np.full((240, 320, 3), (200, 20, 20), np.uint8))
    rig.ask("select", question="select the object", place_at=[80, 60, 20])
    expect(page.locator("#caption")).to_contain_text("Click the object")
    colour = page.locator("#picture").evaluate(
        "canvas => [...canvas.getContext('2d').getImageData(9, 9, 1, 1).data]"
    )
    assert colour == pytest.approx([200, 20, 20, 255], abs=4)
    view, circle = (page.locator(name).bounding_box() for name in ("#picture", "#place"))

    def on_screen(x, y):
        return view["x"] + view["width"] * x / 320, view["y"] + view["height"] * y / 240

    centre = circle["x"] + circle["width"] / 2, circle["y"] + circle["height"] / 2
    assert centre == pytest.approx(on_screen(80, 60), abs=1)
    page.mouse.click(*on_screen(100.5, 50.5))
    until(lambda: rig.decisions)
    page.mouse.move(*on_screen(200.5, 150.5))
    page.mouse.down()
    page.mouse.move(*on_screen(160.5, 120.5))
    page.mouse.up()
    until(lambda: len(rig.decisions) == 2)
    assert rig.decisions == [("select", [100, 50]), ("select", [160, 120, 40, 30])]


def test_the_curve_grows_with_the_run(page, rig):
    for episode in (1, 2, 3):
        rig.log("train", episode, episode > 1)
    rig.log("evaluation", 3, 0.5)
    expect(page.locator("#success circle")).to_have_count(4)
    failed, succeeded, _, half = (
        float(dot.get_attribute("cy")) for dot in page.locator("#success circle").all()
    )
    assert succeeded < half == (failed + succeeded) / 2


def test_driving_needs_the_dead_man_switch_and_ends_with_it(page, rig):
    page.keyboard.press("KeyW", delay=150)
    assert not rig.hands
    for let_go in (
        lambda: page.keyboard.up("Shift"),
        lambda: page.evaluate("dispatchEvent(new Event('blur'))"),
        lambda: page.keyboard.press("Space"),
    ):
        drive_forward(page, rig)
        let_go()
        assert_let_go(page, rig)
    page.get_by_role("button", name="Close").hover()
    page.mouse.down()
    until(lambda: rig.hands[-1] == Hand(True, gripper=-1))
    page.mouse.move(0, 0)
    assert_let_go(page, rig)


def test_closing_the_page_releases_the_dead_man_switch(page, rig):
    drive_forward(page, rig)
    page.close()
    until(lambda: rig.hands[-1] == Hand(False), timeout_s=20)


def test_it_says_when_the_run_is_lost_and_carries_on_released_when_it_is_back(page, rig):
    drive_forward(page, rig)
    rig.server.close()
    expect(page.locator("#lost")).to_contain_text("Lost the run")
    page.keyboard.press("Escape")
    expect(page.locator("#unstopped")).to_contain_text("NOT acknowledged")
    rig.server = Server(rig.desk, TOKEN, rig.server.port)
    expect(page.locator("#lost")).to_be_hidden()
    expect(page.locator("#hand")).to_have_text("released")
