"""Real exports as .tindra files."""

from collections import Counter

import pytest

import tindra
from catalog import TOLERANCE, read_tensors, relative_error

pytestmark = pytest.mark.filterwarnings("error:the model was prepared again")


def kernels_of(model, case):
    report = tindra.inspect(model, plan=True, shape={name: x.shape for name, x in read_tensors(case, "input").items()})
    return Counter(step.kernel for partition in report.partitions for step in partition.steps)


@pytest.mark.parametrize("name", ["swinir", "minilm", "vit_b16", "mobilenet_v2", "superres", "zoo_shufflenet"])
def test_both_forms_are_right_and_run_the_original_s_kernels(workload, tmp_path, name):
    folder, compiled = workload(name), tmp_path / "model.tindra"
    case = folder / "test_data_set_0"
    expected = read_tensors(case, "output")
    kernels = kernels_of(folder / "model.onnx", case)
    # The second time it is prepared from the portable form.
    for source in folder / "model.onnx", compiled:
        tindra.compile(source, compiled)
        outputs = tindra.InferenceSession(compiled).run(list(expected), read_tensors(case, "input"))
        assert max(map(relative_error, outputs, expected.values())) <= TOLERANCE
        assert kernels_of(compiled, case) == kernels
