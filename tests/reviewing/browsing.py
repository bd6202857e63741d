"""Debian's Chromium, kept off the network, and a review's page in it."""

import os
import shutil
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--mute-audio"),
    *("--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage", "--no-proxy-server"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
DESKTOP, PHONE = (1200, 800), (375, 700)


def has_chromium():
    return bool(shutil.which("chromium") and shutil.which("chromedriver"))


@contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in (*FLAGS, *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    # Given the driver's path, Selenium looks for nothing to download.
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


class Page:
    def __init__(self, driver, link, size=DESKTOP):
        self.driver = driver
        self.resize(size)
        driver.get(link)
        self.wait(lambda: self.screen)

    def resize(self, size):
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": size == PHONE}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def value(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def text(self, name):
        return self.value(f"document.getElementById('{name}').innerText")

    @property
    def screen(self):
        return self.value("document.querySelector('main > section:not([hidden])')?.id")

    def wait(self, condition):
        return WebDriverWait(self.driver, 60, 0.02).until(lambda _: condition())

    def expect(self, name, part):
        self.wait(lambda: part in self.text(name))

    def press(self, *keys):
        """Each to whatever has the focus, once the page is ready for it."""
        for key in keys:
            webdriver.ActionChains(self.driver, duration=0).send_keys(key).perform()
            self.wait(lambda: self.value("picker.open || detection.ariaBusy !== 'true'"))

    def reload(self):
        self.driver.refresh()
        self.wait(lambda: self.screen)

    def fits(self, size):
        return self.value("document.documentElement.scrollWidth") <= size[0]
