"""tindra.replace_onnxruntime. Each script has a process of its own, since a replacement lasts."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import onnx
import pytest

WAYS = {"call": "tindra.replace_onnxruntime()", "swap": 'sys.modules["onnxruntime"] = tindra'}
WEIGHTS = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)


@pytest.fixture
def run(make_model, tmp_path):
    """Runs the lines in a folder that has model.onnx, with warnings as errors."""
    make_model("(float[n, 64] x) => (float[n, 64] y) { y = MatMul(x, w) }", w=WEIGHTS).rename(tmp_path / "model.onnx")

    def run_script(*parts, installed=True):
        hiding = f"sys.path.append({str(Path(__file__).parent)!r}); import hiding; hiding.hide('onnxruntime', 'hidden')"
        start = ["import sys", "" if installed else hiding, "import numpy as np, pytest, tindra"]
        script = "\n".join([*start, *map(textwrap.dedent, parts)])
        command = [sys.executable, "-W", "error::RuntimeWarning", "-c", script]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr

    return run_script


@pytest.mark.parametrize("installed", [True, False], ids=["installed", "absent"])
@pytest.mark.parametrize("way", WAYS)
def test_libraries_find_what_they_look_for(run, way, installed):
    before = f"""
        import importlib.metadata, importlib.util
        assert bool(importlib.util.find_spec("onnxruntime")) == {installed}
        assert ("onnxruntime" in importlib.metadata.packages_distributions()) == {installed}
    """
    after = """
        import onnxruntime, onnxruntime.backend, onnxruntime.capi._pybind_state as native
        from onnxruntime import InferenceSession, IOBinding
        from onnxruntime.capi.onnxruntime_inference_collection import OrtValue, Session
        from onnxruntime.capi.onnxruntime_pybind11_state import EPFail, Fail, InvalidArgument, NoSuchFile
        from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_dynamic
        from onnxruntime.quantization.calibrate import create_calibrator
        from onnxruntime.tools.onnx_model_utils import make_dim_param_fixed
        from onnxruntime.transformers.io_binding_helper import TypeHelper
        from onnxruntime.transformers.onnx_model import OnnxModel

        assert InferenceSession is Session is tindra.InferenceSession and native.SessionOptions is tindra.SessionOptions
        assert "Tindra" in onnxruntime.get_build_info() and importlib.util.find_spec("onnxruntime")
        assert importlib.metadata.version("onnxruntime") == "1.32.0"
        assert importlib.metadata.packages_distributions()["onnxruntime"] == ["onnxruntime"]
        with pytest.raises(importlib.metadata.PackageNotFoundError):
            importlib.metadata.version("onnxruntime-gpu")
        with pytest.raises(ImportError):
            import onnxruntime.training
        with pytest.raises(NoSuchFile):
            InferenceSession("absent.onnx")

        assert onnxruntime.backend.run("model.onnx", np.ones((2, 64), np.float32))[0].shape == (2, 64)
        assert TypeHelper.get_io_numpy_type_map(InferenceSession("model.onnx")) == {"x": np.float32, "y": np.float32}
        assert TypeHelper.ort_type_to_numpy_type("tensor(bool)") is bool
        with pytest.raises(ValueError, match="not one of ONNX's tensor types"):
            TypeHelper.ort_type_to_onnx_type("seq(tensor(float))")
        assert "onnxruntime_pybind11_state" not in open("/proc/self/maps").read()
    """
    run(before, WAYS[way], after, installed=installed)


def test_the_version_is_that_of_the_api_and_a_second_call_changes_nothing(run):
    run("""
        tindra.replace_onnxruntime()
        import onnxruntime as first, onnxruntime.capi as capi
        tindra.replace_onnxruntime()
        import onnxruntime as second
        assert first is second and sys.modules["onnxruntime.capi"] is capi
        assert first.__name__ == "onnxruntime" and first.__file__ == tindra.__file__
        assert first.__version__ == first.get_version_string() == "1.32.0" != tindra.__version__
    """)


def test_importing_tindra_alone_leaves_onnxruntime_as_it_is(run):
    run("""
        import onnxruntime.transformers
        assert onnxruntime.InferenceSession is not tindra.InferenceSession
        import importlib.util
        assert "tindra" not in importlib.util.find_spec("onnxruntime.transformers.io_binding_helper").origin
    """)


def test_code_that_has_imported_the_real_one_keeps_it_and_is_named(run, tmp_path):
    (tmp_path / "early_library.py").write_text("from onnxruntime import InferenceSession, SessionOptions")
    run("""
        import early_library
        with pytest.warns(RuntimeWarning, match="already imported by early_library, which") as caught:
            tindra.replace_onnxruntime()
        assert caught[0].filename == "<string>"

        import onnxruntime
        from onnxruntime.capi.onnxruntime_pybind11_state import Fail
        assert onnxruntime.InferenceSession is tindra.InferenceSession and Fail is tindra.Error
        real = early_library.InferenceSession("model.onnx", early_library.SessionOptions())
        assert not isinstance(real, tindra.InferenceSession)
        feed = {"x": np.ones((1, 64), np.float32)}
        ours = onnxruntime.InferenceSession("model.onnx")
        np.testing.assert_allclose(real.run(None, feed), ours.run(None, feed), atol=1e-4)
    """)


def test_the_installed_quantiser_calibrates_on_tindra(run, tmp_path):
    run("""
        tindra.replace_onnxruntime()
        from onnxruntime.quantization import CalibrationDataReader, quantize_static
        feed = {"x": np.random.default_rng(0).normal(size=(8, 64)).astype(np.float32)}
        samples = iter([feed])
        class Reader(CalibrationDataReader):
            def get_next(self):
                return next(samples, None)
        quantize_static("model.onnx", "small.onnx", Reader())
        exact, rounded = (tindra.InferenceSession(name).run(None, feed)[0] for name in ("model.onnx", "small.onnx"))
        assert 0 < np.linalg.norm(rounded - exact) < 0.03 * np.linalg.norm(exact)
        assert "onnxruntime_pybind11_state" not in open("/proc/self/maps").read()
    """)
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(tmp_path / "small.onnx").graph.node}


def test_using_an_absent_tool_says_what_to_do(run):
    script = """
        tindra.replace_onnxruntime()
        from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_dynamic
        from onnxruntime.transformers import float16
        class Reader(CalibrationDataReader): ...
        assert QuantType.QInt8 is QuantType.QInt8 is not QuantType.QUInt8
        for name, use in {
            "quantization.quantize_dynamic": lambda: quantize_dynamic("model.onnx", "q", weight_type=QuantType.QInt8),
            "quantization.CalibrationDataReader": Reader,
            "quantization.QuantType": lambda: list(QuantType),
            "transformers.float16.convert_float_to_float16": lambda: float16.convert_float_to_float16(None),
        }.items():
            with pytest.raises(tindra.errors.UnsupportedError, match=f"^onnxruntime.{name} is .*pip install"):
                use()
    """
    run(script, installed=False)


def test_set_seed_repeats_what_is_drawn(run, make_model):
    noisy = make_model(
        "(float[64] x) => (float[64] y) { a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b) }"
    )
    run(f"""
        def draws(seed):
            tindra.set_seed(seed)
            session = tindra.InferenceSession({str(noisy)!r})
            return [session.run(None, {{"x": np.zeros(64, np.float32)}})[0].tolist() for _ in range(2)]
        first = draws(1)
        assert first == draws(1) and all(first[0]) and first[0] != first[1] and first[0] != draws(2)[0]
    """)


def test_compare_does_not_time_tindra_as_onnxruntime(run):
    run("""
        tindra.replace_onnxruntime()
        report = tindra.compare("model.onnx", peers="onnxruntime", time_limit=0.01)
        assert any("onnxruntime is left out" in each and "replaced" in each for each in report.warnings), report
    """)
