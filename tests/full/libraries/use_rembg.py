import numpy as np
import rembg
from PIL import Image
from samples import PHOTO
from small_networks import Matte, export


def prepare(folder):
    export(Matte, 320, folder / "matte.onnx")


def answers(folder):
    session = rembg.new_session("u2net_custom", model_path=str(folder / "matte.onnx"))
    return {"alpha": np.float32(rembg.remove(Image.open(PHOTO).convert("RGB"), session=session))[:, :, 3]}
