"""The report and the reader study, in Chromium."""

import json

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from support import assert_refused, program, statreg

from statreg_nipype.evaluation.reader_study import case_order
from statreg_nipype.io.tables import read_table


@pytest.fixture
def browse(tmp_path):
    """Opens a page in a browser whose profile outlives it, and checks that the page is silent and self-contained."""
    problems = []
    with sync_playwright() as playwright:

        def start(path):
            browser = playwright.chromium.launch_persistent_context(
                tmp_path / "profile", executable_path=program("chromium"), offline=True
            )
            page = browser.new_page()
            page.on("pageerror", problems.append)
            page.on("console", lambda message: problems.append(message.text))
            page.on(
                "request",
                lambda request: request.url.startswith(("file:", "data:", "blob:")) or problems.append(request.url),
            )
            page.goto(path.as_uri())
            return page

        yield start
    assert not problems


def test_the_report_leads_with_its_finding(browse, demo):
    page = browse(demo.folder / "results/group.html")
    assert "2 of 3" in page.inner_text(".lead")
    page.click("text=sub-01")
    assert page.inner_text(".lead").startswith("Significant ictal increase: LEFT side")
    assert "18 s after onset" in page.inner_text(".box")
    page.wait_for_function(
        "() => document.images.length > 6 && [...document.images].every(image => image.naturalWidth)"
    )
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.goto((demo.folder / "results/sub-03.html").as_uri())
    assert page.inner_text(".lead") == "No significant ictal increase."


@pytest.mark.parametrize("patients", [2, 5, 26])
def test_a_patients_two_cases_are_half_the_study_apart(patients):
    order = case_order(patients, np.random.default_rng(patients))
    assert {abs(order.index((p, 0)) - order.index((p, 1))) for p in range(patients)} == {patients}
    assert abs(sum(variant for _, variant in order[:patients]) - patients / 2) <= 0.5


def click_on(page, case, point):
    places = [np.linalg.solve(matrix, [*point, 1]) for matrix in case["Slices"]]
    number = int(np.argmin([abs(place[2]) for place in places]))
    box, (row, column) = page.locator("#slices").bounding_box(), divmod(number, 6)
    page.click(
        "#slices",
        position={
            "x": box["width"] * (column + places[number][0]) / 6,
            "y": box["height"] * (row + places[number][1]) / 4,
        },
    )


def test_a_reader_study_from_pages_to_scores(tmp_path, browse, demo):
    rigid, study = tmp_path / "rigid", tmp_path / "study"
    assert statreg("spect", demo.folder / "bids", rigid, "participant", "--no-curvature").status == 0
    assert statreg("review", "build", rigid, demo.folder / "results", "-o", study, "--seed", 1).status == 0
    assert_refused(statreg("review", "build", rigid, rigid, "-o", study), "already holds")
    assert not any(word in (study / "review.html").read_text() for word in ("sub-0", '"rigid', "Variant"))
    cases, planted = (
        json.loads((study / "key.json").read_text())["Cases"],
        json.loads((demo.folder / "bids/planted_foci.json").read_text()),
    )

    def sign_in(reader):
        page = browse(study / "review.html")
        page.fill("#reader", reader)
        page.press("#reader", "Enter")
        return page

    for reader in ("Ann", "Bo"):  # Bo marks nothing in the first variant, and is unsure there
        page = sign_in(reader)
        for number, case in enumerate(cases):
            lost = reader == "Bo" and case["Variant"] == 0
            if (truth := planted[case["Subject"]]) and not lost:
                click_on(page, case, truth["ras"])
            page.check(f"[name=certainty][value='{1 if lost else 3}']")
            page.check(f"[name=quality][value='{1 + case['Variant']}']")
            page.click("#slices", position={"x": 9, "y": 9})
            page.locator(".mark").last.click()
            if number == 2:
                page.context.close()
                page = sign_in(reader.upper())
                assert (page.inner_text("#place"), page.inner_text("#done")) == (
                    "Case 3 of 6",
                    "3 of 6 cases answered.",
                )
            if number < 5:
                page.click("#next")
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(tmp_path / f"{reader}.json")
        page.evaluate("localStorage.clear()")
        page.context.close()

    page = sign_in("Bo")
    page.set_input_files("#load", tmp_path / "Bo.json")
    page.wait_for_selector("text=6 of 6 cases answered")

    rows = [
        f"sub-{label};" + ";".join(map(str, truth["ras"] if truth else ["n/a"] * 3)) for label, truth in planted.items()
    ]
    (tmp_path / "truth.csv").write_text("\n".join(["participant_id;x;y;z", *rows]))
    score = ("review", "score", study, tmp_path / "Ann.json")
    assert statreg(*score, tmp_path / "Bo.json", "--truth", tmp_path / "truth.csv", "--tolerance", 5).status == 0
    scores = [(float(row["rigid"]), float(row["results"])) for row in read_table(study / "scores.tsv")]
    assert scores == [(66.7, 100), (66.7, 100), (50, 100), (100, 100), (100, 100), (33.3, 100), (1, 2)]
    assert_refused(statreg(*score, tmp_path / "Ann.json"), "same reader")
