"""The registry of operators agrees with ONNX's definitions, and the manual with the registry."""

import runpy
from pathlib import Path

import onnx.defs
import onnx.helper
import pytest

from tindra import _native

ROOT = Path(__file__).parents[2]
LEFT_OUT = {"ImageDecoder"}
NEWEST_OPSETS = {"": _native.newest_opset(), "ai.onnx.ml": onnx.defs.onnx_ml_opset_version(), "ai.onnx.preview": 1}
ATTRIBUTE_TYPES = {"SPARSE_TENSOR": "tensor", "TYPE_PROTO": "type"}
# By operator, first opset of its schema, and attribute. ONNX states these only in words, or misspells them.
OWN_DEFAULTS = {
    ("Clip", 1, "min"): float("-inf"),
    ("Clip", 1, "max"): float("inf"),
    ("Concat", 1, "axis"): 1,
    ("GRU", 1, "direction"): "forward",
    ("Split", 1, "axis"): 0,
}


def operands(parameters):
    return [
        (p.name.rstrip("."), p.option.name == "Optional" or p.min_arity == 0, p.option.name == "Variadic")
        for p in parameters
    ]


def decoded(value):
    if isinstance(value, list):
        return [decoded(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value


def default(schema, name):
    stated = schema.attributes[name].default_value
    value = decoded(onnx.helper.get_attribute_value(stated)) if stated.type else None
    return OWN_DEFAULTS.get((schema.name, schema.since_version, name), value)


def signature(schema):
    attributes = {
        name: (
            ATTRIBUTE_TYPES.get(attribute.type.name, attribute.type.name.lower()),
            attribute.required,
            default(schema, name),
        )
        for name, attribute in schema.attributes.items()
    }
    return operands(schema.inputs), operands(schema.outputs), attributes


@pytest.mark.parametrize(
    ("domain", "opset"), [(domain, opset + 1) for domain, newest in NEWEST_OPSETS.items() for opset in range(newest)]
)
def test_signatures_agree_with_onnx(domain, opset):
    assert onnx.defs.onnx_opset_version() >= opset
    schemas = onnx.defs.get_all_schemas_with_history()
    names = {s.name for s in schemas if s.domain == domain and s.since_version <= opset}
    ours = _native.operator_signatures(opset, domain)
    assert set(ours) == names - LEFT_OUT
    assert ours == {name: signature(onnx.defs.get_schema(name, opset, domain)) for name in ours}


def test_the_manual_is_current():
    page = runpy.run_path(str(ROOT / "scripts" / "operator_docs.py"))["render"]()
    assert (ROOT / "docs" / "operators.md").read_text() == page, "run scripts/operator_docs.py"
