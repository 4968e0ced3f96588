"""The report, the filter's audit and a sweep's page, in a real browser."""

import shutil
import sys
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import factsum_jax
from factsum_jax.corpus.examples import ScoringExample
from factsum_jax.scoring.report.worst import shown as shown_of
from factsum_jax.scoring.row_scorer import RowScorer
from factsum_jax.settings.schema import DataConfig
from factsum_jax.sweeps.arm_results import write_examples
from factsum_jax.sweeps.folder import SweepFolder
from tests.helpers import SAMPLE
from tests.scoring.test_report import DOCUMENTS, SYSTEMS
from tests.sweeps.test_compare import NOISY, write

pytestmark = pytest.mark.slow

AXE = Path(sys.prefix, "axe", "node_modules", "axe-core", "axe.min.js")
LONG = [f"our-team/bart-large-xsum-filtered-with-a-long-name-{number}" for number in range(10)]
STORY = (
    "Wiggins rode from Spain to Italy on 4 May. " + "The road was long. " * 200 + "Tom Hale won."
)
WRITTEN = ["Sarah Wiggins rode from Spain.", "He rode to Italy on 9 May.", "He rode to Peru."]
MIXED = [
    "محمد rode from Spain to Italy on the long road.",
    "Error: upstream request timed out",
    "He rode with Tom Wiggins.",
    "ركب الرجل دراجته من إسبانيا إلى إيطاليا",
    "Wiggins rode to Italy.",
]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        # No name resolves, so the browser's own services reach nothing.
        browser = playwright.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    yield (opened := browser.new_page(offline=True))
    opened.close()


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    for name, count in ("two", 2), ("six", 6), ("ten", 10):
        systems = {s: (WRITTEN * 30)[at : at + 40] for at, s in enumerate(LONG[:count])}
        factsum_jax.score([STORY] * 40, systems, [WRITTEN[0]] * 40, report=folder / f"{name}.html")
    weeks = [f"2031-W{10 + at // 8}" for at in range(40)]
    stories = [f"{STORY}{at}" for at in range(40)]
    factsum_jax.score(stories, (MIXED * 8)[:40], by=weeks, report=folder / "weeks.html")
    repairs = {"repair": True, "overrides": {"data.matcher": "strict"}}
    audit = {"out": folder / "kept", "report": folder / "audit.html"}
    factsum_jax.filter_file(SAMPLE["train"], **audit, **repairs)
    arms = [(name, 0, at / 10, (NOISY + at) % 4, [at % 4]) for at, name in enumerate(LONG)]
    sweep = SweepFolder(write(folder, *arms))
    for at, name in enumerate(LONG):
        example = ScoringExample(1, STORY, [WRITTEN[1]], [MIXED[at % len(MIXED)]])
        ((scored,),) = RowScorer(DataConfig.ner, None, None)([example])
        write_examples(sweep.examples(name, f"k{at}"), [shown_of(example, "", scored)])
    factsum_jax.sweep(workdir=folder, table_only=True)
    return {path.stem: path.as_uri() for path in folder.glob("*.html")}


def open_all(page):
    page.evaluate("document.querySelectorAll('details').forEach((node) => (node.open = true))")


@pytest.mark.parametrize("width", [390, 800, 1280])
@pytest.mark.parametrize("name", ["two", "six", "ten", "weeks", "audit", "results"])
def test_nothing_lies_beyond_the_side_of_the_screen(page, pages, name, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(pages[name])
    open_all(page)
    beyond = """(nodes) => nodes.filter((node) => {
        const { left, right } = node.getBoundingClientRect();
        return left < 0 || right > innerWidth;
    }).length"""
    assert page.eval_on_selector_all("body *", beyond) == 0
    assert page.evaluate("document.documentElement.scrollWidth") == width


@pytest.mark.parametrize(
    ("name", "width"),
    [("two", 1280), ("two", 390), ("weeks", 390), ("audit", 390), ("results", 1280)],
)
def test_axe_finds_nothing_serious(page, pages, name, width):
    if not AXE.exists():
        pytest.skip("axe-core is not installed: `make test-all` does that")
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(pages[name])
    open_all(page)
    page.evaluate(AXE.read_text())
    found = page.evaluate("axe.run({ preload: false, resultTypes: ['violations'] })")
    assert found["passes"]
    assert [v["id"] for v in found["violations"] if v["impact"] in ("serious", "critical")] == []


@pytest.mark.parametrize("name", ["ten", "results"])
def test_no_colour_repeats(page, pages, name):
    page.goto(pages[name])
    read = "(items) => items.map((item) => getComputedStyle(item, '::before').backgroundColor)"
    assert len(set(page.eval_on_selector_all(".legend li", read))) == 10


def tab_to(page, selector):
    for _ in range(300):
        page.keyboard.press("Tab")
        assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
        if page.locator(f"{selector}:focus").count():
            return
    pytest.fail(f"Tab never reaches {selector}")


def test_the_report_works_by_keyboard_alone(page, pages):
    page.goto(pages["two"])
    tab_to(page, "[name=type]")
    page.keyboard.type("PERS")
    tab_to(page, "mark.unsupported")
    assert page.locator(":focus").inner_text() == "Sarah Wiggins"
    assert page.locator(":focus .partial").inner_text() == "Wiggins"
    page.keyboard.press("Enter")
    assert page.locator(".source .chosen").inner_text() == "Wiggins"
    tab_to(page, "mark.supported")
    page.keyboard.press("Space")
    assert page.locator(".source .chosen").inner_text() == "Spain"

    page.evaluate("cancelled = []")
    page.evaluate("addEventListener('keydown', (e) => e.defaultPrevented && cancelled.push(e.key))")
    for key in "PageDown", "Control+f", "Control+c":
        page.keyboard.press(key)
    tab_to(page, ".source")
    assert page.evaluate("cancelled") == []


def test_on_a_phone_the_chosen_evidence_comes_into_view(page, tmp_path):
    filler = "The road was long. " * 60
    document = filler.join(["Wiggins rode.", "He left Spain.", "He reached Italy on 4 May."])
    summary = f"Wiggins left Spain. {filler} He reached Italy on 4 May."
    factsum_jax.score([document] * 2, [summary] * 2, [filler] * 2, report=tmp_path / "r.html")
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto((tmp_path / "r.html").as_uri())
    marks = page.locator(".summary mark[role]").all()
    assert len(marks) == 8
    for mark in marks:
        mark.click()
        chosen = mark.locator("xpath=ancestor::article").locator(".source .chosen").first
        on_top = """(node) => {
            const { x, y, width, height } = node.getClientRects()[0];
            return document.elementFromPoint(x + width / 2, y + height / 2) === node;
        }"""
        box = chosen.bounding_box()
        assert 0 <= box["y"] <= 700 - box["height"]
        assert chosen.evaluate(on_top)


def test_a_card_says_what_is_wrong_and_runs_the_way_its_text_does(page, pages):
    page.goto(pages["weeks"])
    page.select_option("[name=group]", "2031-W10")
    assert page.locator("article").count() == 8
    cards = [page.locator("article", has_text=text[-20:]).first for text in MIXED]
    directions = [card.locator("p.summary").get_attribute("dir") for card in cards]
    assert directions == ["ltr", "ltr", "ltr", "rtl", "ltr"]
    assert "It could not be judged" in cards[1].inner_text()
    assert "never together" in cards[2].inner_text()
    assert cards[4].locator(".verdict, .missing").count() == 0
    page.select_option("[name=verdict]", "unchecked")
    assert page.locator("article").count() == page.locator("article .verdict").count() == 3
    assert page.locator(".chart circle").count() == 5


def test_the_audit_marks_each_edit_and_shows_the_drops_alone(page, pages):
    page.goto(pages["audit"])
    both = page.locator("article").count()
    page.select_option("[name=system]", "repaired")
    repaired = page.locator("article").count()
    assert page.locator("article:has(del)").count() == repaired > 0
    page.select_option("[name=system]", "dropped")
    assert (page.locator("article").count(), page.locator("del").count()) == (both - repaired, 0)
    assert both > repaired


def test_a_sweep_whose_arms_differ_shows_who_won_and_what_each_wrote(page, pages):
    page.goto(pages["results"])
    assert "names and figures are not in the source" in page.locator(".answer").inner_text()
    places = page.eval_on_selector_all(
        ".plot circle", "(all) => all.map((c) => c.cx.baseVal.value)"
    )
    assert len(set(places)) > 3
    written = page.locator("dd").all()[1:6]
    assert [each.get_attribute("dir") for each in written] == ["ltr", "ltr", "ltr", "rtl", "ltr"]
    assert "could not be judged" in written[1].inner_text()
    assert written[2].locator("mark.unsupported").inner_text() == "Tom Wiggins"


def test_show_more_takes_the_focus_to_what_it_adds(page, pages):
    page.goto(pages["two"])
    page.locator("#more").press("Enter")
    assert page.locator("article:nth-child(31):focus").count() == 1


def test_a_sweeps_articles_open_by_keyboard(page, pages):
    page.goto(pages["results"])
    tab_to(page, "article summary")
    page.keyboard.press("Enter")
    tab_to(page, ".source")
    assert page.locator(":focus").inner_text() == STORY


def test_after_back_the_filters_and_the_list_agree(page, pages):
    page.goto(pages["two"])
    page.select_option("[name=system]", LONG[1])
    before = page.locator("article").all_text_contents()
    page.goto(pages["audit"])
    page.go_back()
    assert page.input_value("[name=system]") == LONG[1]
    assert page.locator("article").all_text_contents() == before
    assert all(LONG[1] in text for text in before)


def test_changing_a_filter_goes_to_the_top_of_the_new_list(page, pages):
    page.goto(pages["two"])
    page.locator("article").last.scroll_into_view_if_needed()
    page.select_option("[name=system]", LONG[1])
    form, first = (page.locator(name).first.bounding_box() for name in ("form", "article"))
    assert 0 <= form["y"] < form["y"] + form["height"] <= first["y"] < 200


def test_the_page_filters_shows_evidence_and_runs_no_text(page, tmp_path):
    factsum_jax.score(DOCUMENTS, SYSTEMS, clean=False, report=(path := tmp_path / "report.html"))
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(path.as_uri())

    def shown(selector="p.summary"):
        return page.locator(f"article {selector}").all_text_contents()

    assert shown() == [*SYSTEMS["<b>bad"], *SYSTEMS["good"]]
    assert page.locator("svg circle").count() > 0
    page.select_option("[name=verdict]", "missed")
    assert shown(".summary .unsupported:not(.faint)") == ["John Smith"]
    page.select_option("[name=verdict]", "supported")
    page.select_option("[name=type]", "PERSON")
    assert shown() == SYSTEMS["good"][:1]
    page.locator(".summary mark", has_text="France").click()
    assert page.locator(".source .chosen").inner_text() == "French"
    page.select_option("[name=system]", "<b>bad")
    assert shown() == []
    assert page.evaluate("window.ran") is None
    assert (requests, errors, page.locator("b, img").count()) == ([path.as_uri()], [], 0)
