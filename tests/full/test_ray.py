"""tindra.ray on a real local cluster."""

import os
import runpy
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
import ray
from PIL import Image

import tindra
from tindra.ray import Predictor

EXAMPLES = Path(__file__).parents[2] / "examples"
PROGRAM = Path(tindra.__file__).absolute().parents[2] / "tindra"
GRAPH = "(int64[n, 2] x) => (float[n, 2] y) <float[4] table = {0, 10, 20, 30}> { y = Gather(table, x) }"
MODEL = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> g {GRAPH}').SerializeToString()


@pytest.fixture(scope="module", autouse=True)
def cluster():
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray.init(address="local", num_cpus=3, include_dashboard=False, _node_ip_address="127.0.0.1")
    yield
    ray.shutdown()


@pytest.mark.parametrize("default", [0, -1])
def test_every_item_comes_out_once_though_a_worker_is_killed(tmp_path, default):
    class Doomed(Predictor):
        def __init__(self, model):
            super().__init__(model, tindra.SessionOptions(intra_op_num_threads=default))
            (tmp_path / f"opened-{os.getpid()}").write_text(
                str(self.session.get_session_options().intra_op_num_threads)
            )

        def predict(self, batch):
            if 31 in batch["id"] and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().predict(batch)

    items = [{"id": i, "x": np.array([i % 4, 99 if i == 45 else 1])} for i in range(60)]
    rows = (
        ray.data.from_items(items, override_num_blocks=10)
        .map_batches(
            Doomed, fn_constructor_args=[MODEL], batch_size=6, num_cpus=1, compute=ray.data.ActorPoolStrategy(size=2)
        )
        .take_all()
    )

    assert (tmp_path / "killed").exists()
    assert [path.read_text() for path in tmp_path.glob("opened-*")] in (["1"] * 2, ["1"] * 3)
    assert sorted(row["id"] for row in rows) == list(range(60))
    for row in rows:
        if row["id"] == 45:
            assert row["y"] is None and "Gather" in row["error"]
        else:
            assert (list(row["y"]), row["error"]) == ([row["id"] % 4 * 10, 10], "")


def test_outputs_must_have_a_value_for_each_row_and_earlier_errors_stay():
    graph = "(float[n, 2] x, float[n, 2] w) => (y) <float[1, 2] w = {0, 0}> { s = Add(x, w)  y = Squeeze(s) }"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> g {graph}')
    predictor, x = Predictor(model, tindra.SessionOptions(intra_op_num_threads=1)), np.ones((3, 2), np.float32)
    result = predictor({"x": x, "w": x, "error": np.array(["", "unreadable", ""])})
    assert result["y"].tolist() == [[2, 2]] * 3 and result["error"].tolist() == ["", "unreadable", ""]
    assert "2 values for a batch of 1" in predictor({"x": x[:1]})["error"][0]


def test_the_example_reports_an_unreadable_picture_and_goes_on(tmp_path, capsys):
    pictures, output = tmp_path / "pictures", tmp_path / "output"
    pictures.mkdir()
    photo = Image.open(EXAMPLES / "astronaut.png")
    for size in (20, 33, 64):
        photo.resize((size, 40)).save(pictures / f"{size}.jpg")
    (pictures / "broken.png").write_text("<html>")

    assert runpy.run_path(str(EXAMPLES / "upscale_on_ray.py"))["main"](pictures, output) == 1

    assert "broken.png: UnidentifiedImageError" in capsys.readouterr().err
    assert sorted(path.name for path in output.iterdir()) == ["20.jpg.png", "33.jpg.png", "64.jpg.png"]
    for size in (20, 33, 64):
        expected = tmp_path / "expected.png"
        subprocess.run([PROGRAM, "upscale", pictures / f"{size}.jpg", "-o", expected], check=True)
        assert np.abs(np.float32(Image.open(output / f"{size}.jpg.png")) - np.float32(Image.open(expected))).mean() < 2
