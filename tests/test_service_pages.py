"""The pages, in Chromium at a phone's size."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import jitwin
from jitwin.service import schema
from jitwin.service.replay import replayed
from jitwin.service.table import log_frame
from jitwin.twins.lifestyle import names
from serving import moment

TITLE = "<script>alert(1)</script>"
SMALL = {"title": TITLE, "trial": {"participants": 6, "days": 20}}
ANSWERS = {
    "said_lowest_grams": 20,
    "said_usual_grams": 60,
    "said_easy_minutes": 15,
    "said_hopeless_minutes": 40,
}


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def sign_in(browser):
    """By keyboard. It fails if a page asks for anything from elsewhere."""
    asked = []

    def page_of(service, token):
        page = browser.new_context(viewport={"width": 360, "height": 740}).new_page()
        page.on("request", lambda request: asked.append(request.url.startswith(service.url)))
        page.goto(service.url)
        expect(page.get_by_label("The token")).to_be_focused()
        page.keyboard.type(service.tokens.get(token, token))
        page.keyboard.press("Enter")
        page.wait_for_url("**/pages/*")
        return page

    yield page_of
    assert all(asked)


def usable(page, name):
    """Nothing overflows, every field has a label, and the study's title stays text."""
    page.wait_for_load_state()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    fields = page.locator("input:not([type=hidden]), select")
    assert all(fields.evaluate_all("fields => fields.map(field => field.labels.length)"))
    expect(page.locator("header")).to_contain_text(TITLE)
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).first.press("Enter")


def test_the_check_in_and_the_monitor(tmp_path, serve, sign_in):
    study = SMALL | {
        "twin": {"use": "lifestyle"},
        "policies": {"p": {"use": "q_learning", "epsilon": 0}},
    }
    service = serve(jitwin.export(study, "p", out=tmp_path, workers=1))
    service.enrol("ann", baseline={"air": 40, "noise": 50, "light": 3, "heatwave": 0, "flood": 0})
    page = sign_in(service, service.call("POST", "/participants/ann/token")["token"])
    usable(page, "form")
    day = {
        "sleep": 6,
        "activity": 45,
        "diet": 500,
        "stress": 3,
        "water": 8,
        "mindfulness": 0,
        "screen": 1,
        "social": 30,
        "eco_anxiety": 2,
    }

    def check_in(values):
        page.goto(f"{service.url}/pages/me")
        for name, value in values.items():
            page.locator(f"[name={name}]").fill(str(value))
        for select in page.locator("select").all():
            select.select_option("1")
        press(page, "Get today's advice")

    check_in(day)
    expect(page.get_by_role("status")).to_contain_text("“Sleep”, which you missed")
    assert page.locator("ol li").count() == len(names.ACTIONS)
    assert page.get_by_text("✓ Met").count() == 7
    service.set_clock(moment(1))
    check_in(day | {"sleep": 8})
    usable(page, "advice")
    service.set_clock(moment(2))
    check_in(day | {"water": ""})
    expect(page.get_by_role("row", name="Water")).to_contain_text("Unknown")
    expect(page.get_by_role("status")).to_contain_text("Some answers are missing")
    rewards = sum(constraint.reward for constraint in names.CONSTRAINTS.values()) + 1.5 * 0.7
    rows = log_frame(service.trial)
    assert rows["effective_reward"].to_list() == [pytest.approx(rewards), None, None]
    assert rows["followed_share"].to_list() == pytest.approx([1 / 2, 2 / 3, 3 / 4])
    assert page.goto(f"{service.url}/pages/monitor").status == 403

    page = sign_in(service, "team")
    page.get_by_label("Why").fill("<b>storm</b>")
    press(page, "Pause all treatment")
    expect(page.get_by_text("by team: paused: <b>storm</b>")).to_be_visible()
    expect(page.get_by_text("keeps it hidden")).to_be_visible()
    usable(page, "monitor")
    service.set_clock(moment(3))
    assert service.ask("ann")["action"] is None
    forged = page.request.post(f"{service.url}/pages/monitor", form={"paused": "0"})
    assert (forged.status, service.rows(schema.trial)[0].all_paused) == (403, True)
    assert not replayed(service.trial).differences


def test_glucose_advice_waits_for_a_clinician(tmp_path, serve, sign_in):
    study = SMALL | {"twin": {"use": "glucose"}, "policies": {"p": {"use": "ucb"}}}
    service = serve(jitwin.export(study, "p", out=tmp_path, workers=1))
    service.enrol("bo", baseline=ANSWERS, expect=422)
    for who, medicated in [("bo", False), ("cy", True), ("di", False)]:
        service.enrol(who, baseline=ANSWERS | {"insulin_or_sulfonylurea": medicated})
    assert service.ask("cy")["probabilities"][0] == 1
    service.ask("cy", context={"least_grams": 0}, expect=409)
    assert service.ask("di")["action"] is None
    page = sign_in(service, service.call("POST", "/participants/bo/token")["token"])
    press(page, "Ask for today's advice")
    expect(page.get_by_role("status")).to_contain_text("A clinician will look")
    assert "Eat at most" not in page.content()

    desk = sign_in(service, "clinician")
    desk.goto(f"{service.url}/pages/queue/bo")
    desk.get_by_label("The longest walk").fill("5")
    desk.get_by_label("The fewest grams").fill("60")
    press(desk, "Save the limits")
    usable(desk, "person")
    service.call(
        "POST",
        "/participants/bo/decisions/0/0/review",
        {"verdict": "change", "action": 1},
        "clinician",
        409,
    )
    desk.goto(f"{service.url}/pages/queue")
    usable(desk, "queue")
    desk.goto(f"{service.url}/pages/queue/bo")
    desk.get_by_text("Change it").press("Enter")
    press(desk, "Send this instead")

    page.reload()
    expect(page.get_by_role("status")).to_contain_text("walk for 5 minutes")
    expect(page.get_by_role("img", name="Predicted glucose")).to_be_visible()
    page.get_by_label("Carbohydrate eaten").fill("55")
    press(page, "Save")
    usable(page, "meal")
    service.report("bo", 0, outcomes={"glucose": [100.0] * 19}, expect=422)
    found = service.report("bo", 0, outcomes={"glucose": (5 + np.linspace(0, 2, 19)).tolist()})[
        "outcomes"
    ]
    assert (found["iauc"], found["grams"], found["advised_minutes"]) == pytest.approx((1.5, 55, 5))

    medicated = {"baseline": ANSWERS | {"insulin_or_sulfonylurea": True}}
    service.call("PUT", "/participants/bo/baseline", medicated)
    assert service.call("GET", "/participants/bo/decisions/0/0")["status"] == "withheld"
    page.reload()
    expect(page.get_by_text("no advice for you now")).to_be_visible()

    service.set_clock(moment(1))
    service.ask("di", context={"insulin_or_sulfonylurea": True}, expect=422)
    assert service.call("GET", "/participants/di/decisions/0/0")["status"] == "expired"
    service.call(
        "POST", "/participants/di/decisions/0/0/review", {"verdict": "approve"}, "clinician", 409
    )
    bo, _, di = log_frame(service.trial).to_dicts()
    assert (bo["decision_status"], bo["action"] != bo["delivered"] > 0) == ("changed", True)
    assert (di["action"] > 0, di["delivered"], di["decision_status"]) == (True, 0, "expired")
