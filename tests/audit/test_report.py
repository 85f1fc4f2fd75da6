import re
import shutil

import pytest

from warden.audit import reading, report


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_real_browser_shows_the_session_and_runs_nothing_from_it(user, session):
    page = user.path(user.warden("report").stdout.strip())
    assert page.name == "warden-report-newer-2.html" and page.stat().st_mode & 0o077 == 0
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--enable-logging=stderr",
    ]
    browser = user.run("chromium", *flags, "--dump-dom", page.as_uri())
    dom = browser.stdout
    sections = {
        name: re.sub(r"(<[^>]*>)+", "|", text)
        for name, text in re.findall(r'<section id="(\w+)">(.*?)</section>', dom)
    }
    assert (
        "|connect cdn.test:443|1|not in network.allow|warden --allow-host cdn.test claude|"
        in sections["blocks"]
    )
    assert "|api.anthropic.com:443|2|0|cdn.test:443|0|1|" in sections["hosts"]
    assert "|src/café.py|write|" in sections["changes"] and "&lt;img src=x" in sections["changes"]
    assert "a shell runs it; answered: once" in sections["timeline"]
    assert "hash chain intact" in dom and "exit code 0" in dom and "old.txt" not in dom
    assert (
        not re.search(r"<(img|script|link)|url\(", dom) and f"source: {page.as_uri()}" not in browser.stderr
    )


def test_an_older_session_and_a_broken_chain(user, folder, session):
    file = folder / "audit.jsonl"
    file.write_bytes(file.read_bytes().replace(b"deny", b"allow"))
    page = user.warden("report", "older", "-o", "-").stdout
    assert "/elsewhere/old.txt" in page and "cdn.test" not in page and "line 5 was changed" in page
    assert "cannot write missing/x.html" in user.warden("report", "-o", "missing/x.html").stderr


def test_a_long_session_says_what_is_left_out(folder, session, monkeypatch):
    monkeypatch.setattr(report, "MOST_ROWS", 3)
    with reading.snapshot(str(folder)) as log:
        page = report.render(log, "newer-2")
    assert "5 more are left out" in page and "cdn.test" in page
