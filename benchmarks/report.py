"""Time the HTML report at 10,000 rows in Chromium, and take the README's picture from it.

python benchmarks/report.py --picture docs/images/side-by-side.png
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from invrat_hf.cli import main as invrat
from invrat_hf.cli.demo import METHODS, SPARSITY, TEST_RATES, TRAIN_RATES
from invrat_hf.data.planting import toy_reviews

ROWS = 10_000
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def run(*words: object) -> None:
    with redirect_stdout(sys.stderr):
        if invrat(list(map(str, words))):
            sys.exit(1)


def timed(title: str, work: Callable[[], object]) -> None:
    start = time.perf_counter()
    work()
    print(f"{title}: {time.perf_counter() - start:.2f} s")


def save(page: Page) -> None:
    with page.expect_download():
        page.click("#download")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", help="save the first review on which the two models disagree")
    picture = parser.parse_args().picture
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        train, test, page_file = (Path(name, file) for file in ("train.parquet", "test.parquet", "report.html"))
        toy_reviews(8000, TRAIN_RATES, seed=0).to_parquet(train)
        toy_reviews(ROWS, TEST_RATES, seed=1).select_columns(["text", "label"]).to_parquet(test)
        flags = [f"--train_file={train}", f"--sparsity={SPARSITY}", "--num_train_epochs=3", "--validation_share=0"]
        flags += ["--encoder=gru"]
        for method, objective in METHODS.items():
            run("train", *flags, f"--objective={objective}", f"--output_dir={name}/{method}")
        timed(
            "Writing", lambda: run("report", f"{name}/RNP", test, f"--against={name}/InvRat", f"--output={page_file}")
        )
        print(f"Size: {page_file.stat().st_size / 1e6:.1f} MB")

        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": 900, "height": 700}, device_scale_factor=1.5)
        timed("Opening", lambda: page.goto(page_file.as_uri()))
        timed("Searching", lambda: page.fill("#search", "e"))
        timed("Filtering", lambda: page.select_option("#show", "Disagreements"))
        timed("Saving", lambda: save(page))
        if picture:
            page.locator("article").first.screenshot(path=picture)


if __name__ == "__main__":
    main()
