"""Maps as a model's inputs and outputs: in Python, in files and in every command."""

import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
from ml_graphs import ML, assert_same, random_trees
from onnx import TensorProto, helper, numpy_helper

import tindra
from tindra.errors import InvalidArgumentError

ROW = {"height": 1.5, "age": -1.0, "unheard of": 3.0}
SCALAR = helper.make_tensor_type_proto(TensorProto.FLOAT, None)


def classifier(takes_map, opsets=(("", 9), (ML, 1))):
    """As skl2onnx writes one."""
    random = np.random.default_rng(0)
    trees = random_trees(random, "class", splits=[6] * 9, features=2, votes=lambda t: [(t % 3, random.normal())])
    labels = {"classlabels_strings": ["dog", "cat", "emu"]}
    nodes = [
        helper.make_node("DictVectorizer", ["row"], ["x"], domain=ML, string_vocabulary=["age", "height"]),
        helper.make_node(
            "TreeEnsembleClassifier", ["x"], ["best", "scores"], domain=ML, post_transform="SOFTMAX", **trees, **labels
        ),
        helper.make_node("Identity", ["best"], ["label"]),
        helper.make_node("ZipMap", ["scores"], ["probability"], domain=ML, **labels),
    ]
    by_name = helper.make_map_type_proto(TensorProto.STRING, SCALAR)
    graph = helper.make_graph(
        nodes if takes_map else nodes[1:],
        "classifier",
        [helper.make_value_info("row", by_name) if takes_map else helper.make_tensor_value_info("x", 1, [None, 2])],
        [
            helper.make_tensor_value_info("label", TensorProto.STRING, [None]),
            helper.make_value_info("probability", helper.make_sequence_type_proto(by_name)),
        ],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid(*opset) for opset in opsets], ir_version=8)


def feed_for(takes_map):
    return {"row": ROW} if takes_map else {"x": np.float32([[-1, 1.5], [0, 0], [2, -2]])}


@pytest.fixture(params=[False, True], ids=["tensor input", "map input"])
def case(request, make_model):
    """A model's path, a feed, and onnxruntime's answer."""
    path, feed = make_model(classifier(request.param)), feed_for(request.param)
    return path, feed, onnxruntime.InferenceSession(path).run(None, feed)


def test_a_session_shows_and_gives_what_onnxruntime_does(case):
    path, feed, expected = case
    ours, theirs = tindra.InferenceSession(path), onnxruntime.InferenceSession(path)
    ports = [[(port.name, port.type, port.shape) for port in s.get_inputs() + s.get_outputs()] for s in (ours, theirs)]
    assert [ports[0][0], ports[0][1][:2], ports[0][2]] == [ports[1][0], ports[1][1][:2], ports[1][2]]
    assert_same(ours.run(None, feed), expected)
    assert_same(ours.run(["probability"], feed), expected[1:])
    assert_same(pickle.loads(pickle.dumps(ours)).run(None, feed), expected)


def test_no_rows_give_no_maps_and_no_entries_give_zeros():
    assert (
        tindra.InferenceSession(classifier(False).SerializeToString()).run(None, {"x": np.zeros((0, 2), "f")})[1] == []
    )
    session = tindra.InferenceSession(classifier(True).SerializeToString())
    assert_same(session.run(None, {"row": {}}), session.run(None, {"row": {"age": 0, "height": 0}}))


def test_a_model_may_forget_the_default_opset():
    with pytest.warns(UserWarning, match="imports no opset for ONNX's own operators"):
        session = tindra.InferenceSession(classifier(False, [(ML, 1)]).SerializeToString())
    assert len(session.run(None, feed_for(False))[1]) == 3


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([ROW], "input 'row': the model takes a map, so give a dict, not list"),
        ({"age": "old"}, "input 'row' has an item of type string, but the model takes float32"),
        ({"age": [1, 2]}, "a map needs one value for each key"),
    ],
)
def test_a_wrong_map_is_refused(row, message):
    with pytest.raises(InvalidArgumentError, match=message):
        tindra.InferenceSession(classifier(True).SerializeToString()).run(None, {"row": row})


@pytest.mark.parametrize(("command", "name"), [("optimize", "out.onnx"), ("compile", "out.tindra")])
def test_what_a_command_writes_gives_the_same(case, cli, tmp_path, command, name):
    path, feed, expected = case
    result = cli(command, path, tmp_path / name)
    assert result.returncode == 0, result.stderr
    written = tindra.InferenceSession(tmp_path / name)
    assert written.get_outputs()[1].type == "seq(map(string,tensor(float)))"
    assert_same(written.run(None, feed), expected)
    if command == "optimize":
        assert_same(onnxruntime.InferenceSession(tmp_path / name).run(None, feed), expected)


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        (["run"], "[0] {'cat': 0."),
        (["inspect"], "sequence of map of string to float32"),
        (["check"], ""),
        (["verify"], "probability"),
        (["bench", "--runs", "3"], ""),
    ],
)
def test_every_command_takes_it(case, cli, command, shown):
    result = cli(*command, case[0])
    assert result.returncode == 0 and shown in result.stdout, result.stdout + result.stderr


def test_verify_takes_a_dict():
    assert tindra.verify(classifier(True).SerializeToString(), inputs={"row": ROW}).passed


def test_maps_go_in_and_out_as_files(make_model, cli_json, tmp_path):
    path = make_model(classifier(True))
    (_, [expected]) = onnxruntime.InferenceSession(path).run(None, {"row": ROW})
    values = numpy_helper.from_list([np.array(value) for value in ROW.values()])
    row = helper.make_map("row", TensorProto.STRING, [key.encode() for key in ROW], values)
    (tmp_path / "row.pb").write_bytes(row.SerializeToString())
    (shown,) = cli_json("run", path, "-i", tmp_path / "row.pb", "-o", f"{tmp_path}/out/")["outputs"][1]["items"]
    assert_same(dict(zip(shown["keys"], shown["values"], strict=True)), expected)

    (saved,) = onnx.SequenceProto.FromString((tmp_path / "out" / "output_1.pb").read_bytes()).map_values
    assert_same({key.decode(): float(value) for key, value in numpy_helper.to_dict(saved).items()}, expected)
    cli_json("run", path, "-i", tmp_path / "row.pb", "-o", tmp_path / "out.npz")
    assert_same(np.load(tmp_path / "out.npz")["probability"], np.float32([list(expected.values())]))


def test_made_up_inputs_have_the_categories_that_the_model_knows(make_model, cli):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 1]>
        g (string[n, 2] names, string[n, 1] more, int64[n] codes) => (a, b, c)
        <int64[1] one = {1}, int64[1] two = {2}> {
          all = Concat <axis = 1> (more, names)
          first = Gather <axis = 1> (all, one)
          second = ai.onnx.ml.ArrayFeatureExtractor(all, two)
          a = ai.onnx.ml.OneHotEncoder <cats_strings = ["cat", "dog"], zeros = 0> (first)
          b = ai.onnx.ml.OneHotEncoder <cats_strings = ["red"], zeros = 0> (second)
          c = ai.onnx.ml.OneHotEncoder <cats_int64s = [1999, 2024], zeros = 0> (codes)
        }""")
    result = cli("run", make_model(model), "--dim", "n=9")
    assert result.returncode == 0 and result.stderr.count("the model's own categories") == 2, result.stderr
