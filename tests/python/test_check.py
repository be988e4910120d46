"""`tindra check`, and its agreement with onnx.checker."""

import random
import re

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests

import tindra


def sound_model():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 20]>
        g (float[1,2,4,4] x, bool c) => (float[1,12] y, float[1,3,2,2] z) <int64[2] flat = {1, -1}> {
            [conv] a = Conv<kernel_shape = [1, 1], group = 1>(x, w)
            [elu] b = Elu<alpha = 0.5>(a)
            [pool] p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
            [half] h = Constant<value = float {0.5}>()
            [clip] q = Clip(p, , h)
            [reshape] y = Reshape(q, flat)
            [choice] z = If(c) <then_branch = t () => (float[1,3,2,2] r) { [add] r = Add(p, q) },
                                else_branch = e () => (float[1,3,2,2] s) { [concat] s = Concat<axis = 0>(p) }>
        }""")
    model.graph.initializer.append(numpy_helper.from_array(np.ones((3, 2, 1, 1), np.float32), "w"))
    helper.set_model_props(model, {"key": "value"})
    return model


def onnx_complaint(model, full):
    try:
        onnx.checker.check_model(model, full_check=full)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
        return str(error)
    return None


def messages_in(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in value if field.is_repeated else [value]:
                yield from messages_in(child)


def edits_of(message):
    """Every field dropped, every list item dropped or repeated, and every name and number changed."""
    for field, value in message.ListFields():
        name = field.name
        yield f"clear {name}", lambda m, name=name: m.ClearField(name)
        if field.is_repeated:
            for i in range(len(value)):
                yield f"drop {name}[{i}]", lambda m, name=name, i=i: getattr(m, name).pop(i)
                yield f"repeat {name}[{i}]", lambda m, name=name, i=i: getattr(m, name).append(getattr(m, name)[i])
                for text in ("", "ghost", "x", "y", "p") if isinstance(value[i], str) else ():
                    yield f"{name}[{i}] = {text}", lambda m, n=name, i=i, t=text: getattr(m, n).__setitem__(i, t)
        elif isinstance(value, str):
            for text in "ghost", "x", "p":
                yield f"{name} = {text}", lambda m, name=name, text=text: setattr(m, name, text)
        elif isinstance(value, int):
            for number in 0, 1, 2, 7:
                yield f"{name} = {number}", lambda m, name=name, number=number: setattr(m, name, number)


def mutants():
    edits = [(i, *edit) for i, message in enumerate(messages_in(sound_model())) for edit in edits_of(message)]
    for position, label, edit in edits:
        model = sound_model()
        target = list(messages_in(model))[position]
        label = f"{type(target).__name__} {getattr(target, 'name', '')}: {label}"
        edit(target)
        yield label, model


def problems_of(model):
    try:
        return [problem.message for problem in tindra.check(model).problems]
    except tindra.errors.InvalidFileError as error:
        return [str(error)]


def runs_in_onnxruntime(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        types = {"tensor(float)": np.float32, "tensor(bool)": bool}
        session.run(None, {port.name: np.ones(port.shape, types[port.type]) for port in session.get_inputs()})
    except Exception:  # Its errors have no narrower common base.
        return False
    return True


def test_agrees_with_onnx_checker_on_every_small_mutation():
    """What the checker rejects must be reported. What it accepts may be, but only if onnxruntime fails on it too."""
    missed, invented, rejected, accepted = [], [], 0, 0
    for label, model in mutants():
        problems = problems_of(model)
        if complaint := onnx_complaint(model, full=True):
            rejected += 1
            if not problems:
                missed.append((label, complaint))
        elif not problems:
            accepted += 1
        elif runs_in_onnxruntime(model):
            invented.append((label, problems))
    assert not missed
    assert not invented
    assert rejected > 300 and accepted > 100


def test_agrees_with_onnx_checker_on_the_order_of_nodes():
    verdicts = set()
    for seed in range(40):
        model = sound_model()
        nodes = list(model.graph.node)
        i = random.Random(seed).randrange(len(nodes))
        nodes.insert(seed % len(nodes), nodes.pop(i))
        model.graph.ClearField("node")
        model.graph.node.extend(nodes)
        report = tindra.check(model)
        assert report.passed == (onnx_complaint(model, full=False) is None)
        assert {problem.kind for problem in report.problems} <= {"tolerated"}
        verdicts.add(report.passed)
    assert verdicts == {True, False}


SIGNATURE_FAULT = re.compile("the operator has|is omitted|must have type|required attribute|deprecated")


def schema_nodes(schema):
    """Nodes at the edges of what the schema allows, each with whether it is allowed."""

    def node(inputs, outputs, attributes):
        made = helper.make_node(schema.name, ["x"] * inputs, ["y"] * outputs)
        for name in attributes:
            attribute = made.attribute.add(name=name, type=int(schema.attributes[name].type))
            if attribute.type == attribute.TENSOR:
                attribute.t.CopyFrom(numpy_helper.from_array(np.float32([0])))
            elif attribute.type == attribute.SPARSE_TENSOR:
                made.attribute.pop()
        return made

    required = {name for name, attribute in schema.attributes.items() if attribute.required}
    yield True, node(schema.min_input, schema.min_output, required)
    yield True, node(min(schema.max_input, 20), min(schema.max_output, 20), schema.attributes)
    for name in required:
        yield False, node(schema.min_input, schema.min_output, required - {name})
    for inputs in schema.min_input - 1, schema.max_input + 1:
        if 0 <= inputs < 20:
            yield False, node(inputs, schema.min_output, required)
    if schema.max_output < 20:
        yield False, node(schema.min_input, schema.max_output + 1, required)


@pytest.mark.parametrize("opset", range(7, 28))
def test_signatures_agree_with_onnx_schemas(opset):
    history = [schema for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain]
    schemas = [onnx.defs.get_schema(name, opset) for name in {s.name for s in history if s.since_version <= opset}]
    allowed, nodes = {}, []
    for schema in schemas:
        for i, (is_allowed, node) in enumerate(schema_nodes(schema)):
            node.name = f"{schema.name}#{i}"
            node.output[:] = [f"{node.name}.{j}" for j in range(len(node.output))]
            allowed[node.name] = is_allowed and not schema.deprecated
            nodes.append(node)
    graph = helper.make_graph(nodes, "g", [helper.make_value_info("x", onnx.TypeProto())], [])
    problems = tindra.check(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])).problems
    unknown = {problem.operator for problem in problems if "unknown operator" in problem.message}
    faults = {problem.node: problem.message for problem in problems if SIGNATURE_FAULT.search(problem.message)}
    known = [node.name for node in nodes if node.op_type not in unknown]
    assert len(known) > 300
    assert {name: faults.get(name) for name in known if allowed[name] == (name in faults)} == {}


def test_the_models_of_onnxs_own_suite_are_sound_and_stay_so_when_rewritten(tmp_path):
    cases = [case for kind in ("node", "simple", "pytorch-converted") for case in load_model_tests(kind=kind)]
    assert len(cases) > 1700
    faults = {}
    for case in cases:
        model = case.model or onnx.load(f"{case.model_dir}/model.onnx")
        if problems := [problem for problem in tindra.check(model).problems if problem.kind != "unsupported"]:
            faults[case.name] = problems
        tindra.extract(model, tmp_path / "written.onnx")
        if complaint := onnx_complaint(tmp_path / "written.onnx", full=False):
            faults[case.name] = complaint
    assert faults == {}


def test_lists_every_problem_with_its_node(cli, cli_json, make_model):
    path = make_model(
        """(float[2,3] x, int64[2,3] i) => (float[2,3] y, float[5] z) {
            [late] y = Relu(n)
            [twin] n = Neg(x)
            [twin] z = Abs(x)
            [lost] a = Add(x, ghost)
            [shapes] b = MatMul(x, x)
            [after] c = Relu(b)
            [types] d = Add(x, i)
            [attribute] e = Relu<alpha = 1.0>(x)
            [unknown] f = Frobnicate(x)
        }"""
    )
    report = cli_json("check", path, status=1)
    assert not report["passed"]
    assert [(problem["kind"], problem["node"]) for problem in report["problems"]] == [
        *[("invalid", node) for node in ("lost", "attribute", "shapes", "types")],
        ("unsupported", "unknown"),
        *[("tolerated", node) for node in ("late", "twin", "twin")],
    ]
    text = cli("check", path).stdout
    assert "invalid: node 'shapes' (MatMul): on float32 [2, 3], float32 [2, 3]: " in text
    assert "the output 'z' is declared as float32 [5], but is float32 [2, 3]" in text
    assert text.rstrip() == str(tindra.check(path))


def test_exit_status_tells_sound_from_unreadable(cli, cli_error, make_model, tmp_path):
    result = cli("check", make_model(sound_model()))
    assert result.returncode == 0 and "no problems" in result.stdout
    assert tindra.check(sound_model())
    (tmp_path / "empty.onnx").touch()
    assert "empty" in cli_error("check", tmp_path / "empty.onnx")


def test_fixed_axes_prove_more(make_model):
    path = make_model("(float[n] x) => (float[3] y) { y = Add(x, w) }", w=np.float32([1, 2, 3]))
    assert tindra.check(path) and tindra.check(path, dim={"n": 3})
    assert not tindra.check(path, dim={"n": 2})


def test_looks_into_subgraphs_but_not_into_a_branch_that_is_never_taken(make_model):
    body = """{ y = If(c) <then_branch = t () => (float[2,3] r) { r = Neg(x) },
                           else_branch = e () => (float[2,3] s) { [inner] s = MatMul(x, x) }> }"""
    report = tindra.check(make_model(f"(float[2,3] x, bool c) => (float[2,3] y) {body}"))
    assert [problem.node for problem in report.problems] == ["inner"]
    assert tindra.check(make_model(f"(float[2,3] x) => (float[2,3] y) {body}", c=True))


def test_missing_external_data_is_a_problem_among_others(tmp_path):
    model = sound_model()
    model.graph.initializer[1].ClearField("raw_data")
    model.graph.initializer[1].data_location = TensorProto.EXTERNAL
    model.graph.initializer[1].external_data.add(key="location", value="absent")
    model.graph.node[1].name = "conv"
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    first, second = problems_of(tmp_path / "model.onnx")
    assert "'absent' is missing" in first and "duplicate node name" in second


@pytest.mark.parametrize("command", ["check", "inspect"])
def test_names_cannot_steer_the_terminal(cli, make_model, command):
    model = sound_model()
    model.producer_name = model.graph.node[0].name = model.graph.node[0].op_type = "\x1b[2J"
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = model.graph.output[0].name = "\x1b[2J"
    result = cli(command, make_model(model))
    assert "\\x1b[2J" in result.stdout
    assert "\x1b" not in result.stdout + result.stderr
