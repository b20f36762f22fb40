import json
import os
import re
import shutil
import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import NamedTuple

import pytest

from s3gcl_plugin.report.page import write_report
from tests.graphgym.experiments import DEADLOCK_TIMEOUT_SECONDS

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")

CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--enable-logging=stderr",
]
if hasattr(os, "geteuid") and os.geteuid() == 0:
    CHROMIUM_FLAGS.append("--no-sandbox")

# The report has no script, so a parent page counts the coloured pixels of each image.
PARENT_PAGE = """<link rel="icon" href="data:,"><script>
function countColoredPixels(image) {
  if (!image.naturalWidth) return 0;
  const canvas = new OffscreenCanvas(600, 300).getContext("2d");
  canvas.drawImage(image, 0, 0, 600, 300);
  const rgba = canvas.getImageData(0, 0, 600, 300).data;
  return rgba.filter((red, i) => i % 4 == 0 && Math.abs(red - rgba[i + 2]) > 60).length;
}
function inspectPage(page) {
  document.title = JSON.stringify([...page.images].map(countColoredPixels));
}
</script><iframe src="report.html" onload="inspectPage(this.contentDocument)"></iframe>"""


class PageLoad(NamedTuple):
    colored_pixel_counts: list[int]
    requested_paths: list[str]
    has_policy_violation: bool


def load_in_browser(directory):
    """Serve `directory` on the loopback interface, and load its report in Chromium."""
    requested_paths = []

    class RecordingHandler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requested_paths.append(self.path)

    (directory / "index.html").write_text(PARENT_PAGE)
    handler = partial(RecordingHandler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        profile_flag = f"--user-data-dir={directory / 'profile'}"
        command = ["chromium", *CHROMIUM_FLAGS, profile_flag, "--dump-dom", url]
        process = subprocess.run(
            command, capture_output=True, text=True, timeout=DEADLOCK_TIMEOUT_SECONDS, check=True
        )
        server.shutdown()
    title = re.search("<title>(.*)</title>", process.stdout)[1]
    return PageLoad(json.loads(title), requested_paths, "Content Security Policy" in process.stderr)


def test_every_figure_renders_without_further_requests(markup_results, tmp_path):
    report_path = tmp_path / "report.html"
    write_report(markup_results, report_path)
    page_load = load_in_browser(tmp_path)
    assert len(page_load.colored_pixel_counts) == 6
    assert min(page_load.colored_pixel_counts) > 200
    assert page_load.requested_paths == ["/", "/report.html"]
    assert not page_load.has_policy_violation

    # An external image is detected, and the content security policy blocks its request.
    modified_page = report_path.read_bytes().replace(b"</main>", b'<img src="x.png"></main>')
    report_path.write_bytes(modified_page)
    page_load = load_in_browser(tmp_path)
    assert page_load.colored_pixel_counts[-1] == 0
    assert page_load.requested_paths == ["/", "/report.html"]
    assert page_load.has_policy_violation
