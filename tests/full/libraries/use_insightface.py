import functools
import pickle

import numpy as np
from insightface.app import FaceAnalysis
from PIL import Image
from samples import PHOTO
from small_networks import Detector, describer, export


def prepare(folder):
    (folder / "pack").mkdir()
    export(Detector, 64, folder / "pack" / "detector.onnx", {2: "?", 3: "?"})
    for name, size, width in (("embedder", 112, 512), ("landmarks", 192, 212), ("attributes", 96, 3)):
        export(functools.partial(describer, size, width), size, folder / "pack" / f"{name}.onnx", {0: "None"})


def answers(folder):
    analysis = FaceAnalysis(str(folder / "pack"))
    analysis.prepare(ctx_id=-1, det_size=(192, 160))
    # Its sessions are of a subclass with its own way to be pickled.
    analysis.models["recognition"] = pickle.loads(pickle.dumps(analysis.models["recognition"]))
    faces = analysis.get(np.asarray(Image.open(PHOTO).convert("RGB"))[:, :, ::-1].copy(), max_num=3)
    return {key: [face[key] for face in faces] for key in ("bbox", "kps", "embedding", "landmark_2d_106", "gender")}
