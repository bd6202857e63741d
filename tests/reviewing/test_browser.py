"""The page in Chromium."""

import json
import shlex
import signal
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from browsing import DESKTOP, PHONE, Page, chromium, has_chromium
from helpers import call, read_csv, spawn
from selenium.webdriver import ActionChains, Keys
from surveyed import ODD_FILE, ODD_LABEL, review_of, write_card

import audiograph
from audiograph.reviewing.server import listening, serve

pytestmark = pytest.mark.skipif(not has_chromium(), reason="chromium and chromedriver are not on PATH")


@pytest.fixture(scope="module")
def driver():
    with chromium() as driver:
        yield driver


@pytest.fixture(autouse=True)
def without_script_errors(driver):
    write_card()
    yield
    assert [entry for entry in driver.get_log("browser") if entry["source"] != "network"] == []


@contextmanager
def served(model):
    with listening(0) as listener:
        server, link = serve(review_of(model).app, listener)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield link
        finally:
            server.shutdown()


def saved():
    return [" ".join(list(row.values())[:5]).removeprefix("card/") for row in read_csv("reviewed.csv")]


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_review_reload_retrain_and_predict_by_keyboard(driver, detector, checkpoint, size):
    with served(detector if size == DESKTOP else checkpoint) as link:
        page = Page(driver, link, size)
        assert page.text("count") == "Review 6" and ODD_LABEL in page.text("classes") and page.fits(size)
        page.press(Keys.ENTER, "ww", "O", "y")
        assert saved() == ["a.wav 1.2 2 siren present"] and page.text("position") == "2 of 6"
        page.press("y", "u")
        assert len(saved()) == 1 and page.text("position") == "2 of 6"
        page.press("n", "c", "bird", Keys.ENTER)
        page.expect("status", "changed to bird")

        page.reload()
        assert (page.text("label"), page.text("totals")) == ("hum", "3 of 6 reviewed") and page.fits(size)
        page.wait(lambda: page.value("groups.children.length && document.getElementById('candidates').children.length"))
        page.press("a", ".", "d", "p", "c", "CHIR", Keys.ENTER)
        page.expect("status", "added")
        page.press("y")
        assert (page.text("label"), page.text("file")) == (ODD_LABEL, ODD_FILE) and not page.value(
            "document.images.length"
        )
        page.press("s", "y")
        assert "gone.wav is not among the recordings" in page.text("unplayable")
        assert saved()[1:] == [
            *("a.wav 4 6 siren absent", "b.wav 1 3 knocks absent", "b.wav 1 3 bird present"),
            *("b.wav 6.5 7.6 chirps present", "b.wav 4 6 hum present"),
        ]
        page.press("s")
        assert page.screen == "precision" and "1 of 2 right: 50% (9–91%)" in page.text("cards") and page.fits(size)
        command = shlex.split(page.text("retrain"))

    assert command[:2] == ["audiograph", "train"]
    trained = call(*command[1:], "train.epochs=1", "folds=1", "final=true")
    assert trained.status == 0, trained.err
    model = Path(json.loads(trained.out)["out"], "final", "model.safetensors")
    assert {"bird", "beeps"} <= set(audiograph.load(model).classes)  # from the decisions and from the first examples
    assert len(call("predict", "input=card", f"checkpoint={model}").rows) == 3


def test_dragging_searching_and_a_second_tab(driver, checkpoint):
    def drag(name, offset, distance):
        target = driver.find_element("id", name)
        actions = ActionChains(driver, duration=0).move_to_element_with_offset(target, offset, 0)
        actions.click_and_hold().move_by_offset(round(distance * second), 0).release().perform()

    with served(checkpoint) as link:
        page = Page(driver, link)
        page.press(Keys.ENTER)
        page.wait(lambda: page.text("play") == "Pause")
        second = page.value("stage.clientWidth") / 6
        drag("end", 0, -0.5)
        driver.find_element("css selector", "[data-key=y]").click()
        page.expect("position", "2 of 6")
        drag("stage", round(-2.5 * second), 1)
        page.press("y")
        assert saved()[0] == "a.wav 1 2.5 siren present" and saved()[1][:9] in ("a.wav 2.4", "a.wav 2.5")

        first_tab = driver.current_window_handle
        driver.switch_to.new_window("tab")
        Page(driver, link).press(Keys.ENTER, "n", "n")
        driver.close()
        driver.switch_to.window(first_tab)
        page.press("y")
        assert "Not saved" in page.text("error") and page.text("state") == "wrong"
        page.press("x", "y")
        assert page.text("position") == "4 of 6" and saved()[-1] == "a.wav 4 6 siren present"

        page.press("m")
        page.expect("position", "hit 1 of")
        page.reload()
        page.press("y", Keys.ESCAPE)
        assert page.text("position").startswith("1 of") and saved()[-1].startswith("a.wav") and "hum" in saved()[-1]

        page.press(Keys.ESCAPE)
        driver.find_element("name", "file").send_keys("B.wav")
        page.expect("count", "Review 1")
        driver.find_element("css selector", "#recordings button").click()
        page.expect("label", "Listening")
        page.press("d", "y", "owl", Keys.ENTER)
        page.expect("status", "added")
        assert saved()[-1].startswith("b.wav") and saved()[-1].endswith("owl present")


def test_decisions_survive_a_kill(driver, checkpoint):
    keys = "input=card", "detections=events.csv", f"checkpoint={checkpoint}"
    with spawn("review", *keys, text=True) as process:
        try:
            page = Page(driver, process.stdout.readline())
            page.press(Keys.ENTER, "y")
        finally:
            process.send_signal(signal.SIGKILL)
    page.press("y")
    assert "Not saved" in page.text("error") and page.text("position") == "2 of 6"
    with served(checkpoint) as link:
        assert Page(driver, link).text("totals") == "1 of 6 reviewed"
