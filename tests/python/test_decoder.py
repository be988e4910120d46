"""Decoders of each style give onnxruntime's logits through run, IOBinding and tindra.Decoder."""

import copy
import functools
import itertools
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import decoders
import numpy as np
import onnx
import onnxruntime
import pytest
from decoders import STYLES, TINY, Loop, other_inputs, random_ids, serialized

import tindra
from tindra import errors

every_style = pytest.mark.parametrize("style", STYLES)
WITH_MASK = [style for style in STYLES if style != "encoder_decoder"]
# Through run, GroupQueryAttention takes its padding on the right.
LEFT_PADDED = [style for style in WITH_MASK if not style.startswith("group_query")]
TWO_KINDS = ["llama", "group_query_q4"]


@functools.cache
def session_of(style):
    return tindra.InferenceSession(serialized(style))


@functools.cache
def oracle_of(style):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(serialized(style), options)


def decoder_of(style, batch=1, **options):
    return tindra.Decoder(session_of(style), inputs=other_inputs(style, batch), **options)


def expected_logits(style, ids):
    """After every token of [batch, tokens], from one run without a past."""
    return Loop(oracle_of(style), len(ids), other_inputs(style, len(ids))).feed(ids)


def assert_close(actual, expected, style=""):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(np.float32(actual), np.float32(expected), atol=0.05 if "float16" in style else 2e-4)


def pieces(ids, prompt):
    return np.split(ids, range(prompt, ids.shape[1]), axis=1)


def left_padding(lengths):
    return (np.arange(max(lengths))[::-1] < np.array(lengths)[:, None]).astype(np.int64)


@every_style
@pytest.mark.parametrize("batch", [1, 3])
def test_run_gives_the_logits_and_caches_and_never_changes_them(style, batch):
    ours, theirs = (Loop(each, batch, other_inputs(style, batch)) for each in (session_of(style), oracle_of(style)))
    returned = []
    for ids in pieces(random_ids(batch, 75), 9):
        assert_close(ours.feed(ids), theirs.feed(ids), style)
        for name, cache in ours.caches.items():
            assert_close(cache, theirs.caches[name], style)
        # Some are let go, so that the engine has memory to use again.
        returned += [(array, array.copy()) for array in ours.outputs if ours.mask.shape[1] % 3 == 0]
    for array, at_first in returned:
        np.testing.assert_array_equal(array, at_first)


@pytest.mark.parametrize("style", TWO_KINDS)
def test_run_can_continue_one_past_in_two_ways(style):
    ids, first = random_ids(1, 12), Loop(session_of(style))
    first.feed(ids[:, :10])
    second = copy.copy(first)
    second.caches = dict(first.caches)
    first.feed(ids[:, 10:11])
    second.feed(ids[:, 11:])
    assert_close(first.feed(ids[:, 11:]), expected_logits(style, ids)[:, -1:])
    assert_close(second.feed(ids[:, 10:11]), expected_logits(style, ids[:, [*range(10), 11, 10]])[:, -1:])


@pytest.mark.parametrize("style", LEFT_PADDED)
def test_run_takes_a_left_padded_batch(style):
    ours, theirs = Loop(session_of(style), 3), Loop(oracle_of(style), 3)
    (prompt, *tokens), mask = pieces(random_ids(3, 30), 8), left_padding([8, 1, 5])
    assert_close(ours.feed(prompt, mask)[mask == 1], theirs.feed(prompt, mask)[mask == 1], style)
    for ids in tokens:
        assert_close(ours.feed(ids), theirs.feed(ids), style)


def bound_step(session, loop, ids, buffers, past_of, mask=None):
    """One run in which each cache's past is `past_of(buffer, length)`, and its present is the buffer."""
    binding, length = session.io_binding(), loop.mask.shape[1]
    binding.bind_output("logits")
    for name, value in loop.advance(ids, mask).items():
        binding.bind_cpu_input(name, value)
    for name, buffer in buffers.items():
        binding.bind_cpu_input(name, past_of(buffer, length))
        binding.bind_ortvalue_output(loop.present_of(name), tindra.OrtValue.ortvalue_from_numpy(buffer))
    session.run_with_iobinding(binding)
    logits, *presents = binding.get_outputs()
    assert [present.data_ptr() for present in presents] == [buffer.ctypes.data for buffer in buffers.values()]
    return logits.numpy()


def buffers_for(loop, capacity):
    return {name: np.zeros((*c.shape[:2], capacity, c.shape[3]), c.dtype) for name, c in loop.caches.items()}


def first_tokens(buffer, length):
    return buffer[:, :, :length]


def whole(buffer, _length):
    return buffer


@pytest.mark.parametrize(
    ("style", "past_of"),
    [(style, first_tokens) for style in WITH_MASK if style != "gpt2_stacked"]
    + [(style, whole) for style in WITH_MASK if style not in LEFT_PADDED],
)
def test_past_and_present_share_a_buffer(style, past_of):
    session = session_of(style)
    ours, theirs = Loop(session, 2), Loop(oracle_of(style), 2)
    buffers, mask = buffers_for(ours, 40), left_padding([6, 3 if style in LEFT_PADDED else 6])
    for ids in pieces(random_ids(2, 40), 6):
        logits = bound_step(session, ours, ids, buffers, past_of, mask)
        assert_close(logits[:, -1], theirs.feed(ids, mask)[:, -1], style)
        mask = None
    for name, buffer in buffers.items():
        assert_close(buffer[:, :, 3:], theirs.caches[name][:, :, 3:], style)

    before = copy.deepcopy(buffers)
    with pytest.raises(tindra.Error, match=r"41"):
        bound_step(session, ours, random_ids(2, 1), buffers, past_of)
    np.testing.assert_equal(buffers, before)


def test_a_shared_buffer_of_the_other_byte_order_is_refused():
    loop = Loop(session_of("llama"))
    buffers = {name: each.astype(each.dtype.newbyteorder()) for name, each in buffers_for(loop, 5).items()}
    with pytest.raises(errors.InvalidArgumentError, match="but its place is >f4"):
        bound_step(loop.session, loop, random_ids(1, 3), buffers, first_tokens)


@every_style
@pytest.mark.parametrize("batch", [1, 3])
def test_decoder_gives_the_logits_of_each_token(style, batch):
    ids, decoder = random_ids(batch, 75), decoder_of(style, batch, chunk=4)
    logits = [decoder.feed(piece) for piece in pieces(ids, 11)]
    assert_close(np.stack(logits, 1), expected_logits(style, ids)[:, 10:], style)
    assert logits[0].dtype == np.float32 and (decoder.length, decoder.vocabulary) == (75, TINY.vocabulary)


@pytest.mark.parametrize("style", [style for style in STYLES if style != "gpt2_stacked"])
def test_the_cache_is_appended_to_in_place(style):
    assert decoder_of(style).appends_in_place


def test_any_other_cache_is_fed_back():
    assert not decoder_of("gpt2_stacked").appends_in_place
    assert not tindra.Decoder(serialized("llama"), tindra.SessionOptions(backend="reference")).appends_in_place


@every_style
def test_decoder_gives_the_logits_that_are_asked_for(style):
    ids, decoder = random_ids(1, 30), decoder_of(style, chunk=4)
    (expected,) = expected_logits(style, ids)
    assert_close(decoder.feed(ids[0, :9], logits="all"), expected[:9], style)
    assert_close(decoder.feed(ids[:, 9:20], logits=6), expected[None, 14:20], style)
    assert decoder.feed(ids[0, 20:28].tolist(), logits=0).shape == (0, TINY.vocabulary)
    assert_close(decoder.feed(int(ids[0, 28])), expected[28], style)
    assert_close(decoder.feed(np.uint8(ids[0, 29])), expected[29], style)


@pytest.mark.parametrize("style", WITH_MASK)
@pytest.mark.parametrize("chunk", [3, 256])
def test_decoder_gives_a_padded_row_what_it_would_get_alone(style, chunk):
    masks = [left_padding(lengths) for lengths in ([8, 1, 5], [1, 1, 1], [2, 7, 4], [1, 1, 1], [1, 1, 1])]
    mask, decoder = np.hstack(masks), decoder_of(style, chunk=chunk)
    ids = np.where(mask, random_ids(*mask.shape), -1)
    parts = np.split(ids, np.cumsum([each.shape[1] for each in masks])[:-1], axis=1)
    logits = np.hstack([decoder.feed(part, each, logits="all") for part, each in zip(parts, masks, strict=True)])
    for row, is_real in enumerate(mask == 1):
        assert_close(logits[row, is_real], expected_logits(style, ids[None, row, is_real])[0], style)
    decoder.rewind(9)
    assert_close(decoder.feed(parts[2], masks[2]), logits[:, 15], style)


def group_query_with(lengths, bias=None):
    """`lengths(net)` computes each row's length anew, and `bias(net)` adds one to every attention."""
    model, net = decoders.group_query(), decoders.Net(TINY)
    net.numbers, (summed, *nodes) = itertools.count(9000), model.graph.node
    net.Identity(lengths(net), outputs=summed.output[:])
    more = ["", bias(net)] if bias else []
    for node in nodes:
        node.input.extend(more if node.op_type == "GroupQueryAttention" else [])
    graph = onnx.helper.make_graph(
        net.nodes + nodes, "g", model.graph.input, model.graph.output, [*model.graph.initializer, *net.weights.values()]
    )
    model.graph.CopyFrom(graph)
    return model


def summed_mask(net):
    return net.ReduceSum("attention_mask", [1], keepdims=0)


def bias_of_mask(net):
    bias = decoders.as_bias(net, net.Unsqueeze(net.Cast("attention_mask", to=onnx.TensorProto.BOOL), [1, 2]))
    return net.Expand(bias, net.Concat([1, 1], net.Shape("input_ids", start=1), [1], axis=0))


def behind_an_if(model):
    graph, branches = model.graph, {}
    for key in ("then_branch", "else_branch"):
        branch = onnx.helper.make_graph(graph.node, key, [], graph.output)
        branches[key] = onnx.compose.add_prefix_graph(branch, key, rename_inputs=False, rename_initializers=False)
        outer = {key + each.name: each.name for each in (*graph.input, *graph.initializer)}
        for node in branches[key].node:
            node.input[:] = [outer.get(name, name) for name in node.input]
    del graph.node[:]
    graph.node.append(onnx.helper.make_node("If", ["use_cache_branch"], [o.name for o in graph.output], **branches))
    graph.input.append(onnx.helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1]))
    return model


@pytest.mark.parametrize(
    "build",
    [
        lambda: group_query_with(lambda net: net.ReduceMax(net.CumSum("attention_mask", 1), [1], keepdims=0)),
        lambda: group_query_with(summed_mask, bias_of_mask),
        lambda: behind_an_if(decoders.group_query()),
    ],
    ids=["running sum", "bias", "merged"],
)
def test_padding_is_right_however_group_query_attention_gets_its_lengths(build):
    ids, decoder = random_ids(2, 6), tindra.Decoder(build())
    logits = np.stack([decoder.feed(ids[:, :5], left_padding([2, 5])), decoder.feed(ids[:, 5:])], 1)
    assert_close(logits[0], expected_logits("group_query", ids[:1, 3:])[0, -2:])
    assert_close(logits[1], expected_logits("group_query", ids[1:])[0, -2:])


def test_padding_is_refused_by_a_model_that_ignores_its_mask():
    model = group_query_with(
        lambda net: net.Expand(net.Shape("attention_mask", start=1), net.Shape("input_ids", end=1))
    )
    with pytest.raises(errors.InvalidArgumentError, match="does not look at which tokens its mask marks"):
        tindra.Decoder(model).feed(random_ids(2, 5), left_padding([2, 5]))


@every_style
def test_rewind_reset_and_fork(style):
    ids, other, decoder = random_ids(1, 20), random_ids(1, 20, seed=1), decoder_of(style)
    other[:, :8] = ids[:, :8]
    expected, expected_other = expected_logits(style, ids), expected_logits(style, other)
    decoder.feed(ids[:, :15])
    fork = decoder.fork()
    fork.rewind(8)
    assert (decoder.length, fork.length) == (15, 8) and 0 < fork.cache_bytes < decoder.cache_bytes
    assert_close(fork.feed(other[:, 8:]), expected_other[:, -1], style)
    assert_close(decoder.feed(ids[:, 15:]), expected[:, -1], style)
    decoder.reset()
    assert (decoder.length, decoder.cache_bytes) == (0, 0)
    assert_close(decoder.fork().feed(other[:, :12]), expected_other[:, 11], style)
    fork.rewind(0)
    assert_close(fork.feed(ids[:, :3]), expected[:, 2], style)


@pytest.mark.parametrize("style", TWO_KINDS)
def test_the_cache_grows_past_its_first_room(style):
    ids, decoder = random_ids(2, 1030), decoder_of(style)
    decoder.feed(ids[:, :2])
    decoder.feed(ids[:, 2:1022])
    logits = np.stack([decoder.feed(piece) for piece in pieces(ids[:, 1022:], 1)], 1)
    assert_close(logits, expected_logits(style, ids)[:, 1022:])
    assert decoder.cache_bytes == 2 * 1030 * TINY.layers * 2 * TINY.kv_heads * TINY.head_size * 4


@pytest.mark.parametrize("chunk", [4, 256])
def test_a_windowed_cache_gives_what_a_whole_one_does(chunk):
    model = decoders.group_query(local_window_size=6, sliding_window_cache=1).SerializeToString()
    ids, decoder, loop = random_ids(2, 40), tindra.Decoder(model, chunk=chunk), Loop(tindra.InferenceSession(model), 2)
    expected = expected_logits("group_query_window", ids)
    for feed in (functools.partial(decoder.feed, logits="all"), loop.feed):
        assert_close(np.hstack([feed(piece) for piece in pieces(ids, 11)]), expected)
    decoder.rewind(3)
    assert_close(decoder.feed(ids[:, 3:20]), expected[:, 19])


def test_a_model_that_takes_one_token_gets_a_prompt_singly():
    model, ids = decoders.llama(), random_ids(1, 9)
    for port in model.graph.input:
        if port.name.endswith("_ids"):
            port.type.tensor_type.shape.dim[1].dim_value = 1
    assert_close(tindra.Decoder(model).feed(ids, logits=4), expected_logits("llama", ids)[:, -4:])


def test_a_model_that_gives_only_the_last_logits_runs_for_each_that_is_asked_for():
    model, ids = decoders.llama(), random_ids(2, 9)
    model.graph.node[-1].output[0] = "every"
    tail = "g () => () { last = Constant <value_ints = [-1]> ()  logits = Gather <axis = 1> (every, last) }"
    model.graph.node.extend(onnx.parser.parse_graph(tail).node)
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 1
    assert_close(tindra.Decoder(model).feed(ids, logits=4), expected_logits("llama", ids)[:, -4:])


def test_forks_run_on_threads_of_their_own():
    ids, decoder = random_ids(4, 40), decoder_of("group_query")
    ids[:, :5] = ids[0, :5]
    decoder.feed(ids[0, :5])
    forks = [decoder.fork() for _ in ids]
    with ThreadPoolExecutor(4) as pool:
        logits = list(pool.map(lambda fork, row: [fork.feed(token) for token in row[5:]], forks, ids))
    assert_close(np.array(logits), expected_logits("group_query", ids)[:, 5:])


def test_a_model_is_a_path_its_bytes_or_a_session(tmp_path):
    path, ids = tmp_path / "model.onnx", random_ids(1, 5)
    path.write_bytes(serialized("llama"))
    for model in (path, str(path), serialized("llama"), tindra.InferenceSession(path)):
        assert_close(tindra.Decoder(model).feed(ids), expected_logits("llama", ids)[:, -1])
    decoder = tindra.Decoder(path, tindra.SessionOptions(backend="reference"))
    assert decoder.session.get_session_options().backend == "reference"
    assert_close(decoder.feed(ids), expected_logits("llama", ids)[:, -1])
    with pytest.raises(errors.InvalidArgumentError, match="already has its options"):
        tindra.Decoder(decoder.session, tindra.SessionOptions())


@pytest.mark.parametrize("style", TWO_KINDS)
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda d: d.feed([3, 96]), errors.InvalidArgumentError, "token 1 of row 0 is 96, but .* from 0 to 95"),
        (lambda d: d.feed(-1), errors.InvalidArgumentError, "is -1"),
        (lambda d: d.feed([]), errors.InvalidArgumentError, "no tokens"),
        (lambda d: d.feed([1.5]), errors.InvalidArgumentError, "must be integers, not float64"),
        (lambda d: d.feed("hello"), errors.InvalidArgumentError, "must be integers, not string"),
        (lambda d: d.feed([[1, 2], [3]]), errors.InvalidArgumentError, "differ in length"),
        (lambda d: d.feed([[[1]]]), errors.InvalidArgumentError, r"not \[batch, tokens\]"),
        (lambda d: d.feed([[1], [2]]), errors.InvalidArgumentError, "have 2 rows, but the cache has 1"),
        (lambda d: d.feed([1, 2], [1, 1, 1]), errors.InvalidArgumentError, r"mask has shape \[1, 3\]"),
        (lambda d: d.feed([1, 2], [1, 0]), errors.InvalidArgumentError, "Pad on the left"),
        (lambda d: d.feed([1, 2], [0, 0]), errors.InvalidArgumentError, "at least one 1"),
        (lambda d: d.feed([1, 2], logits=3), errors.InvalidArgumentError, "of 3 tokens are asked for, but 2"),
        (lambda d: d.feed([1, 2], logits="some"), errors.InvalidArgumentError, "'last', 'all' or a number"),
        (lambda d: d.feed([1] * 5), errors.LimitExceededError, "the cache is full: it holds 6 tokens of 10"),
        (lambda d: d.rewind(7), errors.InvalidArgumentError, "cannot rewind to 7 tokens: the cache holds 6"),
        (lambda d: d.reset({"input_ids": [[1]]}), errors.InvalidArgumentError, "'input_ids' is not one of"),
    ],
)
def test_a_wrong_call_changes_nothing(style, call, error, message):
    ids, decoder = random_ids(1, 10), decoder_of(style, capacity=10)
    decoder.feed(ids[:, :6])
    with pytest.raises(error, match=message):
        call(decoder)
    assert (decoder.length, decoder.capacity) == (6, 10)
    assert_close(decoder.feed(ids[:, 6:]), expected_logits(style, ids)[:, -1])


@pytest.mark.parametrize("build", [decoders.gpt2, decoders.group_query])
def test_a_failure_in_a_later_chunk_changes_nothing(build):
    model, ids = build(decoders.Sizes(positions=16)).SerializeToString(), random_ids(1, 12)
    decoder = tindra.Decoder(model, chunk=4)
    decoder.feed(ids[:, :5])
    with pytest.raises(errors.RunFailedError, match=r"tokens 13 to 16: .*16"):
        decoder.feed(random_ids(1, 20, seed=1))
    assert decoder.length == 5
    assert_close(decoder.feed(ids[:, 5:]), Loop(onnxruntime.InferenceSession(model)).feed(ids)[:, -1])


def endless_on_token_zero():
    """A Llama whose logits wait for a Loop, which never ends if a token is 0."""
    model = decoders.llama()
    body = "b (int64 i, bool on, float v) => (bool more, float w) { more = Identity(on)  w = Neg(v) }"
    tail = onnx.parser.parse_graph(
        f"""g () => () {{
            least = ReduceMin <keepdims = 0> (input_ids)  stops = Cast <to = 9> (least)  go = Not(stops)
            zero = Constant <value_float = 0.0> ()  late = Loop <body = {body}> ("", go, zero)
            logits = Add(early, late)
        }}"""
    )
    model.graph.node[-1].output[0] = "early"
    model.graph.node.extend(tail.node)
    return model


@pytest.mark.usefixtures("ctrl_c_interrupts")
def test_ctrl_c_changes_nothing_and_another_thread_is_refused_meanwhile():
    ids, decoder, refusals = random_ids(1, 9).clip(1), tindra.Decoder(endless_on_token_zero()), []
    decoder.feed(ids[:, :5])

    def interrupt_once_it_runs():
        while not refusals:
            try:
                assert decoder.length == 5
            except errors.InvalidArgumentError as error:
                refusals.append(str(error))
        os.kill(os.getpid(), signal.SIGINT)

    thread = threading.Thread(target=interrupt_once_it_runs, daemon=True)
    with pytest.raises(KeyboardInterrupt):
        thread.start()
        decoder.feed([1, 2, 3, 0])
    thread.join()
    assert "another call is using this Decoder" in refusals[0] and decoder.length == 5
    # The logits of a token that is not the last are not computed, so this 0 does no harm.
    ids[0, 6] = 0
    assert_close(decoder.feed(ids[:, 5:]), expected_logits("llama", ids)[:, -1])


def test_an_encoders_states_are_copied_and_can_be_replaced():
    style, ids = "encoder_decoder", random_ids(2, 6)
    decoder, inputs = tindra.Decoder(session_of(style)), other_inputs(style, 2)
    with pytest.raises(errors.InvalidArgumentError, match="input 'encoder_hidden_states' is missing"):
        decoder.feed(ids)
    decoder.reset(inputs)
    inputs["encoder_hidden_states"][...] = 0
    with pytest.raises(errors.InvalidArgumentError, match="have 1 rows, but input 'encoder_hidden_states' has 2"):
        decoder.feed(ids[0])
    with pytest.raises(errors.InvalidArgumentError, match="takes no mask"):
        decoder.feed(ids, left_padding([6, 2]))
    assert_close(decoder.feed(ids), expected_logits(style, ids)[:, -1])
    decoder.reset(other_inputs(style, 1))
    assert_close(decoder.feed(ids[:1]), expected_logits(style, ids[:1])[:, -1])


IDS, LOGITS = "int64[b, n] input_ids", "float[b, n, 4] logits"
LOOKUP = "logits = Gather(table, input_ids)"
NEGATES_ITS_PAST = f"({LOGITS}, float[] present_0) {{ {LOOKUP} present_0 = Neg(past_0) }}"


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("(float[2] x) => (float[2] y) { y = Relu(x) }", "no input for token ids"),
        (f"({IDS}) => ({LOGITS}) {{ {LOOKUP} }}", "decoder_model_merged.onnx, or export it with its past"),
        (f"({IDS}, float[b, 1, p, 2] past_0) => ({LOGITS}) {{ {LOOKUP} }}", "no output for the present of .*'past_0'"),
        (
            f"({IDS}, float[b, 1, 8, 2] past_0) => {NEGATES_ITS_PAST}",
            "no dynamic axis along which a cache could grow",
        ),
        (
            f"({IDS}, float[b, 1, p, w] past_0) => {NEGATES_ITS_PAST}",
            "axis 3 of its input 'past_0' is neither declared nor implied",
        ),
    ],
)
def test_a_model_that_is_no_decoder_is_refused(make_model, graph, message):
    with pytest.raises(errors.InvalidArgumentError, match=f"not a decoder that Tindra can drive: .*{message}"):
        tindra.Decoder(make_model(graph, table=np.eye(4, dtype=np.float32)))


def test_a_present_that_does_not_grow_is_an_error(make_model):
    graph = f"({IDS}, float[b, 1, p, 2] past_0) => {NEGATES_ITS_PAST}"
    decoder = tindra.Decoder(make_model(graph, table=np.eye(4, dtype=np.float32)))
    with pytest.raises(errors.RunFailedError, match=r"'present_0' is float32 \[1, 1, 0, 2\], but .* \[1, 1, 1, 2\]"):
        decoder.feed(1)
    assert decoder.length == 0
