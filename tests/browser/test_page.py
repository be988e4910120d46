"""The HTML report, in Chromium. CHROMIUM names the browser if it is not on the PATH."""

import os
import shutil

import numpy as np
import onnx
import pytest
from onnx import helper
from playwright.sync_api import sync_playwright

import tindra

MARKUP = '</script><img src="x" onerror="document.title=1"><!--{{script}}'


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "Chromium is not on the PATH: run `scripts/setup.sh browser`, or set CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens some HTML. The test fails if its script does, or if it asks for any other resource."""
    page, problems = browser.new_page(offline=True), []
    path = tmp_path / "page.html"
    page.on("pageerror", problems.append)
    page.on("console", problems.append)
    page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))

    def load(html):
        path.write_text(html, encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield load
    page.close()
    assert not problems


def model_of(nodes, shape, **weights):
    names = nodes[0].input[0], nodes[-1].output[0]
    ports = ([helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)] for name in names)
    stored = [onnx.numpy_helper.from_array(np.float32(value), name) for name, value in weights.items()]
    graph = helper.make_graph(nodes, "test", *ports, stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])


def picture_filter(gain=1.0, name="blur"):
    nodes = [
        helper.make_node("Tanh", ["x"], ["t"], "squash"),
        helper.make_node("Conv", ["t", "w"], ["c"], name, pads=[1] * 4),
        helper.make_node("Relu", ["c"], [f"{name} out"], "clip"),
    ]
    return model_of(nodes, [1, 3, 20, 32], w=np.full((3, 3, 3, 3), gain / 9))


def test_the_verdict_comes_first_and_every_part_follows(show):
    page = show(tindra.verify(picture_filter()).to_html())
    assert page.locator("main > :first-child .badge").text_content() == "passed"
    parts = [each.get_attribute("id") for each in page.locator("section").all()]
    assert parts == ["timings", "errors", "pictures", "outputs", "operators", "fusions", "notes"]
    assert "NaN" not in page.locator("#errors").inner_html() + page.locator("#timings").inner_html()
    assert page.locator("#fusions tr", has_text="relu").locator("code").all_text_contents() == ["blur", "clip"]


def test_a_failure_shows_its_step_and_its_picture(show):
    page = show(tindra.verify(picture_filter(0.5), against=picture_filter()).to_html())
    assert page.locator("header.failed .divergence code").all_text_contents() == ["blur", "clip"]
    page.locator("#errors svg").hover(position={"x": 100, "y": 50})
    assert page.locator(".readout code").all_text_contents() == ["squash"]

    brightest = "c => Math.max(...c.getContext('2d').getImageData(0, 0, 32, 20).data.filter((_, i) => i % 4 < 3))"
    actual, expected, _ = (each.evaluate(brightest) for each in page.locator("canvas").all())
    assert actual == pytest.approx(expected / 2, abs=1) and expected > 100
    page.get_by_role("slider").fill("20")
    assert "20%" in page.locator("canvas").nth(1).evaluate("c => getComputedStyle(c).clipPath")


def test_names_stay_text(show):
    page = show(tindra.verify(picture_filter(0.5, MARKUP), against=picture_filter()).to_html())
    assert page.locator("img").count() == 0
    assert page.locator(".divergence code").first.text_content() == MARKUP
    assert page.title().startswith("Failed")


def test_the_notebook_view_is_the_same_page(show):
    page = show(tindra.verify(picture_filter(name=MARKUP))._repr_html_())
    assert page.frame_locator("iframe").locator("header .badge").text_content() == "passed"
    assert page.locator("img").count() == 0


def test_a_benchmark_has_a_distribution_for_each_model(show, tmp_path):
    tindra.bench(picture_filter(), picture_filter(), time_limit=0.1, report=tmp_path / "bench.html")
    page = show((tmp_path / "bench.html").read_text(encoding="utf-8"))
    assert page.locator("#timings .hill").count() == 2
    assert page.locator("#operators table").count() == 2


def test_a_huge_graph_makes_a_small_page_that_can_be_searched(show):
    count = 41_000
    nodes = [helper.make_node("Flatten" if i % 8 else "Erf", [f"v{i}"], [f"v{i + 1}"], f"n{i}") for i in range(count)]
    page = show(tindra.verify(model_of(nodes, [2, 8])).to_html())
    assert page.locator("#errors").count() == 1
    assert page.locator("*").count() < 1000
    page.get_by_role("searchbox").fill("n40000")
    assert page.locator("#fusions tbody tr").count() == 1
