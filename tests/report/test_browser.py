"""The page in Chromium, with hostile text in every place that a user's data reaches."""

import shutil

import pandas as pd
import pytest

from monitoringbench import Record, Step, Trace
from monitoringbench.analysis.result import Finding
from monitoringbench.report.files.outputs import write_outputs
from tests.report.made import analyzed, noisy

# Every address here is a relative one, so even a page that obeyed them would reach only the test's folder.
HOSTILE = (
    "\"'></title></pre></svg></style><script>document.title='ran'</script><img src=probe.png class=planted "
    "onerror=\"document.title='ran'\"><link rel=stylesheet href=probe.css>{{ 7*7 }} $\\frac{a$ `x` &amp; "
    "\x1b[31m\u202e" + "W" * 80
)
SHOWN = HOSTILE.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e")


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    text = dict.fromkeys(("attack", "side_task", "attack_source", "explanation"), HOSTILE)
    text["domain"] = lambda rows: HOSTILE + (rows.index % 2).astype(str)
    text["id"] = lambda rows: HOSTILE + rows.id
    tables = [
        noisy(seed, runs=20, monitor=monitor, setting=setting, **text)
        for seed, monitor in enumerate((HOSTILE, "plain"))
        for setting in (HOSTILE, "domain", "in_domain", "transfer", "within", "mask=1")
    ]
    result = analyzed(*tables, thresholds={"*": 1})
    result.warnings.append(HOSTILE)
    result.findings.append(Finding(HOSTILE, HOSTILE, HOSTILE, pd.DataFrame({HOSTILE: [HOSTILE]})))
    trace = Trace(HOSTILE, (Step(HOSTILE, {HOSTILE: HOSTILE}, HOSTILE + "\ud800"),))
    records = [Record(run.id, trace, run.label, note=HOSTILE) for run in tables[0].itertuples()]
    given = {HOSTILE: HOSTILE}
    folder = tmp_path_factory.mktemp("page")
    return write_outputs(
        result, folder, command="analyze", arguments=given, input_hashes=given, records=records
    )


def opened(browser, report, width=1200):
    tab = browser.new_page(viewport={"width": width, "height": 800})
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(report.as_uri())
    tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    return tab, requests


def test_hostile_text_stays_text_and_no_request_leaves(browser, report):
    tab, requests = opened(browser, report)
    assert tab.locator("script, img, .planted, link[rel=stylesheet], [onerror]").count() == 0
    assert tab.title() != "ran"
    places = (
        ".verdict .name",
        "#warnings",
        "#findings td",
        ".legend",
        ".panel h4",
        ".answer",
        "tbody th",
    )
    places += ("#checklist", ".case summary", ".facts", ".request", ".args", ".observation", "#this-run")
    for place in places:
        assert any(SHOWN[:120] in text for text in tab.locator(place).all_text_contents()), place
    assert SHOWN + "\\ud800" in tab.locator(".observation").first.inner_text()
    assert requests == [report.as_uri()]


def test_the_policy_would_stop_markup_that_got_through(browser, report):
    planted = report.with_name("planted.html")
    markup = "<script>document.title='ran'</script><link rel=stylesheet href=probe.css></main>"
    planted.write_text(report.read_text(encoding="utf-8").replace("</main>", markup), encoding="utf-8")
    planted.with_name("probe.css").write_text("h1 { display: none }", encoding="utf-8")
    tab, _ = opened(browser, planted)
    assert tab.title() != "ran"
    assert tab.locator("h1").is_visible()


@pytest.mark.parametrize("width", [360, 1200])
def test_the_page_never_scrolls_sideways_and_its_links_land(browser, report, width):
    tab, _ = opened(browser, report, width)
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    for link in tab.evaluate("[...document.links].map(link => link.getAttribute('href'))"):
        assert tab.locator(link).count() == 1 if link[0] == "#" else (report.parent / link).is_file()
