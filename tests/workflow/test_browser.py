"""The report, as a real browser shows it."""

import os
import re
import shutil
import subprocess

import pytest

PROBE = """<script>addEventListener("load", () => {
  const drawn = [...document.images].filter(image => image.naturalWidth > 100).length;
  const spills = document.documentElement.scrollWidth > innerWidth;
  document.title = `${drawn} of ${document.images.length} images, spills: ${spills}`;
})</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_every_image_shows_and_the_page_fits_a_narrow_window(finished, tmp_path):
    page = tmp_path / "alone.html"
    page.write_text((finished.root / "results/report.html").read_text() + PROBE)
    quiet = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    quiet += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    command = ["chromium", "--headless", *quiet, *as_root, "--window-size=700,900", "--dump-dom", page.as_uri()]
    document = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert re.search(r"<title>([1-9]\d*) of \1 images, spills: false</title>", document)
