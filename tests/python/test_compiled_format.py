"""The .tindra format and its damage, with a reader and a writer that follow docs/compiled-format.md alone."""

import struct
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import tindra
from tindra import errors

SAMPLE = Path(__file__).parents[1] / "compiled" / "version1.tindra"
PORTABLE_GRAPH, PORTABLE_WEIGHTS, KEY, PREPARED_GRAPH, PREPARED_WEIGHTS = range(1, 6)
NAMES = {1: "portable graph", 2: "portable weights", 3: "key", 4: "prepared graph", 5: "prepared weights"}


def mix(state, word):
    mixed = (state ^ word) * 0x9E3779B97F4A7C15 % 2**64
    return ((mixed ^ (mixed >> 29)) + 0x632BE59BD9B4E019) % 2**64


def hash_of(data):
    words = struct.unpack(f"<{len(data) // 8}Q", data)
    in_lanes = len(words) // 8 * 8
    lanes = list(range(1, 9)) if in_lanes else []
    for i in range(in_lanes):
        lanes[i % 8] = mix(lanes[i % 8], words[i])
    state = mix(0, len(data))
    for word in [*lanes, *words[in_lanes:]]:
        state = mix(state, word)
    return state


def padded(data):
    return data + bytes(-len(data) % 64)


def checksum_of(data):
    chunks = (data[start : start + 2**20] for start in range(0, len(data), 2**20))
    return hash_of(b"".join(struct.pack("<Q", hash_of(chunk)) for chunk in chunks))


def table_of(file):
    """The offset and size of each kind of section."""
    (count,) = struct.unpack_from("<I", file, 12)
    return {kind: (offset, size) for kind, offset, size, _ in struct.iter_unpack("<4Q", file[24 : 24 + 32 * count])}


def sections_of(file):
    return {kind: file[offset : offset + size] for kind, (offset, size) in table_of(file).items()}


def file_of(sections, version=1, edit_entry=lambda *entry: entry):
    header_size = len(padded(bytes(32 + 32 * len(sections))))
    table, body = b"", b""
    for kind, content in sections.items():
        entry = edit_entry(kind, header_size + len(body), len(content), checksum_of(padded(content)))
        table += struct.pack("<4Q", *entry)
        body += padded(content)
    header = b"\x89TINDRA\n" + struct.pack("<IIQ", version, len(sections), header_size + len(body)) + table
    header = header.ljust(header_size - 8, b"\0")
    return header + struct.pack("<Q", hash_of(header)) + body


def flipped(file, position):
    damaged = bytearray(file)
    damaged[position] ^= 1 << position % 8
    return bytes(damaged)


def assert_sample_answer(session):
    scores = session.run(["scores"], dict(np.load(SAMPLE.with_suffix(".inputs.npz"))))[0]
    np.testing.assert_allclose(scores, np.load(SAMPLE.with_suffix(".outputs.npz"))["scores"], rtol=1e-5)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    """The sample, prepared for this build and CPU."""
    path = tmp_path_factory.mktemp("compiled") / "sample.tindra"
    tindra.compile(SAMPLE, path)
    return path.read_bytes()


def test_files_are_as_documented(file, make_model, tmp_path):
    weights = np.arange(300_000, dtype=np.float32)  # More than one chunk.
    model = make_model("(int64 i) => (float y) { y = Gather(w, i) }", w=weights)
    tindra.compile(model, tmp_path / "large.tindra")
    for content in file, SAMPLE.read_bytes(), (tmp_path / "large.tindra").read_bytes():
        assert file_of(sections_of(content)) == content


def test_the_portable_sections_are_standard_onnx(file, tmp_path):
    sections = sections_of(file)
    assert sections[PORTABLE_WEIGHTS]
    (tmp_path / "model.onnx").write_bytes(sections[PORTABLE_GRAPH])
    (tmp_path / "weights").write_bytes(sections[PORTABLE_WEIGHTS])
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    assert_sample_answer(onnxruntime.InferenceSession(tmp_path / "model.onnx"))


def test_every_truncation_is_called_one(file):
    for size in range(1, len(file)):
        for use in tindra.InferenceSession, tindra.check:
            with pytest.raises(errors.InvalidFileError, match="the file is truncated"):
                use(file[:size])
    with pytest.raises(errors.InvalidFileError, match=f"damaged: it has {len(file) + 1} bytes"):
        tindra.InferenceSession(file + b"\0")


def test_a_flipped_bit_in_any_byte_is_found_where_that_byte_is_used(file):
    uses = [
        (tindra.check, set(NAMES)),
        (tindra.InferenceSession, {KEY, PREPARED_GRAPH, PREPARED_WEIGHTS}),
        (
            lambda model: tindra.InferenceSession(
                model, tindra.SessionOptions(backend="reference", log_severity_level=3)
            ),
            {KEY, PORTABLE_GRAPH, PORTABLE_WEIGHTS},
        ),
        (tindra.inspect, {PORTABLE_GRAPH, PORTABLE_WEIGHTS}),
    ]
    starts = {offset: kind for kind, (offset, _) in table_of(file).items()}
    kind = None
    for position in range(len(file)):
        kind = starts.get(position, kind)
        message = f"its section '{NAMES[kind]}' has the wrong checksum" if kind else "header is (corrupt|damaged)"
        for use, used in uses:
            if kind is None or kind in used:
                with pytest.raises(tindra.Error, match=message):
                    use(flipped(file, position))
            elif position in starts:
                use(flipped(file, position))


def test_the_program_names_the_file_and_its_remedy_works(cli, cli_error, file, tmp_path):
    path = tmp_path / "damaged.tindra"
    path.write_bytes(flipped(file, table_of(file)[PREPARED_WEIGHTS][0]))
    for command in "run", "check":
        message = cli_error(command, path)
        assert str(path) in message and "`tindra compile FILE FILE`" in message
    assert cli("compile", path, path).returncode == 0
    assert_sample_answer(tindra.InferenceSession(path))


def test_a_newer_format_is_called_one(file):
    for use in tindra.InferenceSession, tindra.inspect, tindra.check:
        with pytest.raises(tindra.Error, match=r"format version 2, and Tindra .* reads up to version 1.*Upgrade"):
            use(file_of(sections_of(file), version=2))


@pytest.mark.parametrize("line", ["Tindra version", "prepared revision", "instruction set", "something new"])
def test_what_another_build_prepared_is_never_decoded(file, line):
    sections = sections_of(file)
    key = dict(entry.split(": ") for entry in sections[KEY].decode().splitlines()) | {line: "other"}
    sections[KEY] = "".join(f"{name}: {value}\n" for name, value in key.items()).encode()
    sections |= {PREPARED_GRAPH: b"in another encoding", 77: b"a section of a later release"}
    with pytest.warns(UserWarning, match=f"prepared again.*compiled with '{line}: other'"):
        assert_sample_answer(tindra.InferenceSession(file_of(sections)))
    assert tindra.check(file_of(sections)).passed


def test_right_checksums_do_not_make_a_file_trusted(file):
    sections = sections_of(file)
    for forged, message in [
        (file_of(sections, edit_entry=lambda kind, offset, size, check: (kind, offset + 64, size, check)), "corrupt"),
        (file_of(sections, edit_entry=lambda kind, offset, _, check: (kind, offset, 2**64 - 1, check)), "corrupt"),
        (file_of({}), "no section 'key'"),
        (file_of(sections | {PREPARED_GRAPH: b"\xff" * 100}), "malformed"),
        (file_of(sections | {PREPARED_WEIGHTS: b""}), "malformed"),
    ]:
        with pytest.raises(errors.InvalidFileError, match=message):
            tindra.InferenceSession(forged)
    with pytest.raises(errors.InvalidFileError, match="truncated"):
        tindra.InferenceSession(file_of(sections | {KEY: b"", PORTABLE_WEIGHTS: b""}))
