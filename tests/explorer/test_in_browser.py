"""The explorer in real JupyterLab, moved with the mouse."""

import os
import re

import pytest
from playwright.sync_api import expect

from tests.browser import CHROMIUM, PATIENCE_SECONDS, chromium_page, jupyterlab, open_notebook, run_cell

NAMES = ["<b>", "$x_$", "随机森林"]
OPEN = f"""\
import os, time, numpy as np, ensemblekit as ek
rng = np.random.default_rng(0)
y = rng.normal(size=400)
models = ek.Pool.from_predictions({{name: y + k * rng.normal(size=400) for name, k in zip({NAMES}, [1, 1, 6])}}, y)
@ek.combiners.register("broken")
def broken(predictions):
    while not os.path.exists("go"):
        time.sleep(0.1)
    return 1 / 0
explorer = ek.explore(models)
explorer"""
CHECK = "exec(explorer.code); print(blend.pool.names, blend.weights.iloc[0] > 0.5, explorer.result.verdict)"


@pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="Chromium is not installed")
def test_a_user_explores_in_jupyterlab(tmp_path):
    assert CHROMIUM, "CI must have Chromium"
    expect.set_options(timeout=1000 * PATIENCE_SECONDS)
    with jupyterlab(tmp_path, [OPEN, CHECK]) as address, chromium_page() as page:
        open_notebook(page, address)
        output = run_cell(page, 0)
        card, content = output.locator(".ek-card"), output.locator(".ek-content:visible")
        expect(card.locator(".ek-badge")).to_have_text(["worse"])
        expect(content).to_contain_text("your blend")
        expect(output.locator(".ek-grid .widget-checkbox")).to_have_text(NAMES)

        output.locator(".ek-grid .widget-checkbox", has_text=NAMES[2]).locator("input").click()
        expect(card.locator(".ek-badge")).to_have_text(["better", "hand-tuned"])
        score = card.locator(".ek-score").inner_text()
        drag(page, output.locator(".ek-grid .noUi-handle").first, 10)
        expect(output.locator(".ek-code")).to_contain_text('weights={"<b>": 1.')
        expect(card.locator(".ek-score")).not_to_have_text(score)

        output.get_by_role("tab", name="Diversity").click()
        expect(content.locator("svg text", has_text=NAMES[1]).first).to_have_text(NAMES[1])
        output.get_by_role("tab", name="Views").click()
        expect(content).to_contain_text("has no views")
        output.get_by_role("tab", name="Confidence").click()
        expect(content.locator(".ek-lead")).to_have_text(re.compile("are answered"))
        sentence = content.locator(".ek-lead").inner_text()
        drag(page, output.locator(".widget-tab .noUi-handle"), -40)
        expect(content.locator(".ek-lead")).not_to_have_text(sentence)
        expect(run_cell(page, 1)).to_contain_text(f"{NAMES[:2]} True better")

        output.locator(".ek-result select").first.select_option("broken")
        expect(output.locator(".ek-status")).to_have_css("opacity", "1")
        expect(output.locator(".ek-status progress")).to_be_visible()
        (tmp_path / "go").touch()
        expect(output.locator(".ek-result .ek-error")).to_contain_text("'broken' failed: ZeroDivisionError")
        expect(output.locator(".ek-status progress")).to_be_hidden()
        expect(output.locator(".jp-OutputArea-child")).to_have_count(1)
        expect(output.locator("mjx-container")).to_have_count(0)


def drag(page, handle, pixels):
    handle.hover()
    box = handle.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2 + pixels, box["y"] + box["height"] / 2, steps=3)
    page.mouse.up()
