from pathlib import Path

from magika import Magika
from samples import PHOTO


def answers(folder):
    results = Magika().identify_paths([PHOTO, Path(__file__).with_name("runner.py")])
    return {"labels": [str(each.output.label) for each in results], "scores": [each.score for each in results]}
