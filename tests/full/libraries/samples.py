"""What several of the scripts feed their libraries."""

from pathlib import Path

TEXTS = ["A man is playing a guitar.", "Rates rose by a quarter of a point on Tuesday, the bank said.", "Café?"]
PHOTO = Path(__file__).parents[3] / "examples" / "astronaut.png"
