"""Photograph the inspector on the sample history.

python -m benchmarks.inspector.screenshots               the pictures of the README and the docs
python -m benchmarks.inspector.screenshots --all FOLDER  every view: light, dark, and on a phone
"""

import argparse
import io
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import Browser

from benchmarks.inspector.browsing import VIEWS, chromium, find_chromium, serving
from bethink import Memory
from bethink.cli import demo
from bethink.server.access import Policy
from bethink.server.app import create_app

IMAGES = Path(__file__).parents[2] / "docs" / "images"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--all", type=Path, metavar="FOLDER")
    folder = parser.parse_args().all
    program = find_chromium() or sys.exit("There is no Chromium on PATH. Install it.")
    with Memory(":memory:", scope="demo") as memory:
        demo.load_sample(memory)
        with serving(create_app(memory, Policy())) as address, chromium(program) as browser:
            if folder:
                _every_view(browser, address, folder)
            else:
                _for_the_docs(browser, address)


def _for_the_docs(browser: Browser, address: str) -> None:
    """With a palette, which makes a picture a third of the size."""
    page = browser.new_page(viewport={"width": 1240, "height": 760}, device_scale_factor=1.5)
    for name, path in {"beliefs": VIEWS["beliefs"], "why": VIEWS["why"] + "&on=2026-03-31"}.items():
        page.goto(address + path)
        picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
        small = picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1)
        small.save(IMAGES / f"{name}.png", optimize=True)


def _every_view(browser: Browser, address: str, folder: Path) -> None:
    for look, width in (("light", 1280), ("dark", 1280), ("phone", 375)):
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.emulate_media(color_scheme="dark" if look == "dark" else "light")
        for name, path in VIEWS.items():
            page.goto(address + path)
            page.screenshot(path=folder / f"{name}-{look}.png", full_page=True)


if __name__ == "__main__":
    main()
