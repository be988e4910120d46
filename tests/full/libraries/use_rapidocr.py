import numpy as np
from PIL import Image, ImageDraw, ImageFont
from rapidocr import RapidOCR


def answers(folder):
    page = Image.new("RGB", (520, 200), "white")
    for row, line in enumerate(["Invoice number 20481", "Total due: 316.50 EUR", "Thank you"]):
        ImageDraw.Draw(page).text((20, 20 + 58 * row), line, "black", ImageFont.load_default(34))
    read = RapidOCR()(np.asarray(page))
    return {"lines": read.txts, "boxes": read.boxes, "scores": read.scores}
