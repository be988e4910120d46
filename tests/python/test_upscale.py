"""`tindra upscale`, with Pillow and onnxruntime as the oracles."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageCms, ImageOps

ROOT = Path(__file__).parents[2]
PHOTO = ROOT / "examples" / "astronaut.png"
DEFAULT_MODEL = ROOT / "models" / "upscale" / "upscale3x.onnx"


@pytest.fixture
def upscale(cli_json, tmp_path):
    """Runs the command on a picture, and gives the output's pixels and the JSON report."""

    def run(picture, *flags):
        if isinstance(picture, np.ndarray):
            Image.fromarray(picture).save(tmp_path / "in.png")
            picture = tmp_path / "in.png"
        report = cli_json("upscale", picture, "-o", tmp_path / "out.png", *flags)
        return np.asarray(Image.open(tmp_path / "out.png")).astype(int), report

    return run


@pytest.fixture
def save_model(make_model):
    """Saves a model with the input x and the output y, from the text of its nodes."""

    def save(declared, nodes, **constants):
        element = declared.partition("[")[0]
        arrays = {name: np.asarray(value) for name, value in constants.items()}
        arrays |= {name: array.astype(np.float32) for name, array in arrays.items() if array.dtype == np.float64}
        return make_model(f"({declared} x) => ({element}[] y) {{{nodes}}}", **arrays)

    return save


def repeat_node(source):
    return f'y = Resize<mode="nearest">({source}, , scales)'


def repeated(pixels, scale):
    return pixels.repeat(scale, 0).repeat(scale, 1)


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def photo(mode, width, height):
    return np.asarray(Image.open(PHOTO).convert(mode).resize((width, height)))


def run_whole(model, grey):
    session = onnxruntime.InferenceSession(model)
    (large,) = session.run(None, {session.get_inputs()[0].name: grey[None, None] / np.float32(255)})
    return np.round(large[0, 0].clip(0, 1) * 255)


def psnr(pixels, original):
    return 10 * np.log10(255**2 / np.mean(((pixels - original) @ [0.299, 0.587, 0.114]) ** 2))


def test_the_default_model_is_small_and_beats_bicubic(upscale):
    original = Image.open(PHOTO).crop((100, 20, 340, 260))
    small = original.resize((80, 80), Image.Resampling.BICUBIC)
    bicubic = np.asarray(small.resize(original.size, Image.Resampling.BICUBIC)).astype(int)
    large, _ = upscale(np.asarray(small))
    assert psnr(large, np.asarray(original)) > psnr(bicubic, np.asarray(original)) + 0.5
    assert DEFAULT_MODEL.stat().st_size < 300_000


def test_score_reports_the_psnr_of_both_halves_of_the_comparison(upscale):
    original = photo("RGB", 122, 91)
    pair, report = upscale(original, "--score", "--compare")
    assert pair.shape == (90, 240, 3)
    assert report["psnr_bicubic"] == pytest.approx(psnr(pair[:, :120], original[:90, :120]), abs=1e-3)
    assert report["psnr_model"] == pytest.approx(psnr(pair[:, 120:], original[:90, :120]), abs=1e-3)
    assert report["psnr_model"] > report["psnr_bicubic"]


@pytest.mark.parametrize(("tile", "is_tiled"), [(0, False), (64, True), (1, True)])
def test_tiled_or_not_the_default_model_gives_onnxruntimes_picture(upscale, tile, is_tiled):
    grey = photo("L", 131, 83)
    large, report = upscale(grey, "--tile", tile)
    assert (report["tiles"] > 1) == is_tiled
    difference = np.abs(large - run_whole(DEFAULT_MODEL, grey))
    assert difference.max() <= 1
    assert difference.mean() < 0.002


def test_a_large_picture_runs_whole_in_bands_unless_that_breaks_a_limit(upscale):
    grey = photo("L", 300, 900)
    large, report = upscale(grey)
    assert report["tiles"] == 1
    assert np.abs(large - run_whole(DEFAULT_MODEL, grey)).max() <= 1
    limited, report = upscale(grey, "--memory-limit", "22MB")
    assert report["tiles"] == 1
    assert np.array_equal(limited, large)
    tiled, report = upscale(grey, "--memory-limit", "9MB")  # The result alone is larger.
    assert report["tiles"] > 1
    assert np.abs(tiled - large).max() <= 1


@pytest.mark.parametrize("declared", ["float[1,1,h,w]", "float[1,1,128,136]", "float[1,1,h,128]"])
def test_a_model_that_sees_far_shows_no_seams(upscale, save_model, declared):
    def save(shape):
        convs = "".join(f"c{i + 1} = Conv<dilations=[10,10], pads=[10,10,10,10]>(c{i}, w)\n" for i in range(4))
        nodes = "c0 = Identity(x)\n" + convs + repeat_node("c4")
        return save_model(shape, nodes, w=np.full((1, 1, 3, 3), 1 / 9), scales=[1.0, 1, 2, 2])

    grey = photo("L", 301, 250)
    large, report = upscale(grey, "-m", save(declared), "--tile", 64)
    assert report["tiles"] >= 4
    assert not report["faded"]
    assert np.abs(large - run_whole(save("float[1,1,h,w]"), grey)).max() <= 1


@pytest.mark.parametrize("declared", ["float[1,1,h,w]", "float[1,1,64,64]"])
def test_tiles_of_a_model_that_sees_everything_are_cross_faded(upscale, save_model, declared):
    """Each tile comes out flat, at its own mean. Without fading, neighbours would differ by eight levels or more."""
    nodes = "mean = GlobalAveragePool(x)\nblank = Mul(x, zero)\nflat = Add(blank, mean)\n" + repeat_node("flat")
    model = save_model(declared, nodes, zero=0.0, scales=[1.0, 1, 2, 2])
    ramp = (np.add.outer(np.arange(190), np.arange(203)) * 0.6).astype(np.uint8)
    large, report = upscale(ramp, "-m", model, "--tile", 64)
    assert report["faded"]
    assert large[-1, -1] - large[0, 0] > 100
    assert max(np.abs(np.diff(large, axis=axis)).max() for axis in (0, 1)) <= 2


@pytest.mark.parametrize("size", [(1, 1), (5, 9), (70, 45)])
@pytest.mark.parametrize(
    ("declared", "scales"),
    [
        ("float[n,3,h,w]", [1.0, 1, 2, 2]),
        ("float[1,3,32,24]", [1.0, 1, 4, 4]),
        ("float[2,h,w,3]", [1.0, 5, 5, 1]),
        ("float[n,c,h,w]", [1.0, 1, 3, 3]),
        ("float16[3,h,w]", [1.0, 2, 2]),
        ("uint8[1,16,16,3]", [1.0, 2, 2, 1]),
    ],
)
def test_scale_layout_and_type_are_found_from_the_model(upscale, save_model, declared, scales, size):
    picture = noise(*size, 3)
    large, report = upscale(picture, "-m", save_model(declared, repeat_node("x"), scales=scales), "--tile", 32)
    assert report["scale"] == max(scales)
    np.testing.assert_array_equal(large, repeated(picture, report["scale"]))


@pytest.mark.parametrize("size", [(2, 3), (67, 41)])
@pytest.mark.parametrize(
    ("nodes", "constants"),
    [
        ("a = SpaceToDepth<blocksize=8>(x)\nb = DepthToSpace<blocksize=8>(a)\n", {}),
        (
            'a = Pad<mode="reflect">(x, pads)\nb = Conv(a, w)\n',
            {"pads": [0, 0, 4, 4] * 2, "w": np.pad([[1.0]], 4)[None, None]},
        ),
    ],
    ids=["multiples of eight", "at least five pixels"],
)
def test_pictures_are_padded_to_sizes_that_the_model_accepts(upscale, save_model, nodes, constants, size):
    model = save_model("float[1,1,h,w]", nodes + repeat_node("b"), scales=[1.0, 1, 2, 2], **constants)
    large, _ = upscale(noise(*size), "-m", model, "--tile", 32)
    np.testing.assert_array_equal(large, repeated(noise(*size), 2))


def test_a_model_that_works_from_0_to_255_is_recognised(upscale, save_model):
    model = save_model("float[1,3,h,w]", "r = Round(x)\n" + repeat_node("r"), scales=[1.0, 1, 2, 2])
    np.testing.assert_array_equal(upscale(noise(9, 7, 3), "-m", model)[0], repeated(noise(9, 7, 3), 2))


def test_a_grey_picture_stays_grey_through_an_rgb_model(upscale, save_model):
    model = save_model("float[1,3,h,w]", repeat_node("x"), scales=[1.0, 1, 2, 2])
    np.testing.assert_array_equal(upscale(noise(9, 7), "-m", model)[0], repeated(noise(9, 7), 2))


def test_alpha_is_kept_and_invisible_colour_leaves_no_fringe(upscale):
    picture = np.zeros((20, 20, 4), np.uint8)
    picture[5:15, 5:15] = [240, 200, 40, 255]
    large, _ = upscale(picture)
    alpha = np.asarray(Image.fromarray(picture[..., 3] / np.float32(1)).resize((60, 60), Image.Resampling.BICUBIC))
    assert np.abs(large[..., 3] - alpha.clip(0, 255)).max() < 0.51
    assert np.abs(large[large[..., 3] > 0][:, :3] - [240, 200, 40]).max() <= 2


def test_sixteen_bits_are_kept(upscale):
    assert np.unique(upscale(np.full((6, 5), 12345, np.uint16))[0]).tolist() == [12345]


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_a_rotated_progressive_jpeg_is_read_as_pillow_reads_it(upscale, save_model, tmp_path, mode):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(photo("RGB", 40, 24)).convert(mode).save(tmp_path / "in.jpg", exif=exif, progressive=True)
    model = save_model("float[1,3,h,w]", repeat_node("x"), scales=[1.0, 1, 2, 2])
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "in.jpg")).convert("RGB"))
    assert np.abs(upscale(tmp_path / "in.jpg", "-m", model)[0] - repeated(expected, 2)).max() <= 2


@pytest.mark.parametrize(("name", "output", "kind"), [("a.png", "a_3x.png", "PNG"), ("a.JPG", "a_3x.JPG", "JPEG")])
def test_the_default_output_keeps_the_format_and_colour_profile(cli, tmp_path, monkeypatch, name, output, kind):
    monkeypatch.chdir(tmp_path)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(photo("RGB", 12, 8)).save(name, icc_profile=profile)
    assert output in cli("upscale", name).stdout
    with Image.open(output) as large:
        assert (large.format, large.size, large.info["icc_profile"]) == (kind, (36, 24), profile)


@pytest.mark.parametrize(
    ("declared", "nodes", "constants", "message"),
    [
        ("float[1,3,8,8]", "y = Flatten(x)", {}, "not a super-resolution model: its output 'y' has the shape [1, 192]"),
        ("float[1,3,h,w]", "y = Relu(x)", {}, "not a whole number of times larger"),
        ("float[1,3,8,8]", repeat_node("x"), {"scales": [1, 1, 2.5, 2.5]}, "8 x 8 pixels into 20 x 20"),
        ("float[1,1,8,8]", repeat_node("x"), {"scales": [1.0, 2, 2, 2]}, "channels"),
        ("float[1,16,8,8]", "y = Relu(x)", {}, "not a super-resolution model: the input 'x'"),
        ("float[1,1,8,8]", "n = Neg(x)\nr = Sqrt(n)\n" + repeat_node("r"), {"scales": [1.0, 1, 2, 2]}, "NaN"),
    ],
)
def test_other_models_are_refused(cli_error, save_model, tmp_path, declared, nodes, constants, message):
    model = save_model(declared, nodes, **constants)
    assert message in cli_error("upscale", PHOTO, "-m", model, "-o", tmp_path / "out.png")
    assert not (tmp_path / "out.png").exists()


@pytest.mark.parametrize(
    ("content", "output", "flags", "message"),
    [
        (None, "out.png", [], "in.png"),
        (b"words", "out.png", [], "not a picture that Tindra reads but text"),
        (PHOTO.read_bytes()[:5000], "out.png", [], "damaged"),
        (noise(4, 4), "out.gif", [], ".png, .jpg or .jpeg"),
        (noise(4, 4), "missing/out.png", [], "cannot write"),
        (noise(1, 30000), "out.jpg", [], "65500 a side"),
        (noise(2, 9), "out.png", ["--score"], "too small"),
    ],
    ids=["missing", "text", "truncated", "extension", "folder", "too wide", "too small to score"],
)
def test_unusable_files_are_refused(cli_error, tmp_path, content, output, flags, message):
    if isinstance(content, bytes):
        (tmp_path / "in.png").write_bytes(content)
    elif content is not None:
        Image.fromarray(content).save(tmp_path / "in.png")
    assert message in cli_error("upscale", tmp_path / "in.png", "-o", tmp_path / output, *flags)
    assert not (tmp_path / output).exists()
