"""The figures of one run of the suite, as Markdown tables and as an SVG chart."""

import math
import statistics
from collections.abc import Sequence
from html import escape
from typing import TypedDict

from compare import Figures

EAGER = "torch"
TITLES = {"tindra": "Tindra", "openvino": "OpenVINO", EAGER: "PyTorch eager"}


class Row(TypedDict):
    label: str
    workload: str
    case: int
    figures: dict[str, Figures]


class Results(TypedDict):
    machine: str
    threads: int
    rounds: int
    engines: dict[str, str]  # Name to version. The first is the one being rated.
    rows: list[Row]
    failures: list[str]


def title(engine: str) -> str:
    return TITLES.get(engine, engine)


def contenders(results: Results) -> list[str]:
    return [engine for engine in results["engines"] if engine != EAGER]


def speed_ups(results: Results) -> list[tuple[str, float]]:
    """Each row's speed over its faster peer, followed by the geometric mean of the workloads' first cases."""
    subject, *peers = contenders(results)
    ratios = [
        (
            row,
            min(row["figures"][peer]["run_ms"] for peer in peers if peer in row["figures"])
            / row["figures"][subject]["run_ms"],
        )
        for row in results["rows"]
    ]
    counted = [ratio for row, ratio in ratios if row["case"] == 0]
    mean = [(f"geometric mean of {len(counted)}", statistics.geometric_mean(counted))] if counted else []
    return [(row["label"], ratio) for row, ratio in ratios] + mean


def number(value: float) -> str:
    """Three significant digits, and no exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}" if value > 0 else "0"


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    rule = ["---"] + ["--:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *rows])


def speed_table(results: Results) -> str:
    engines = list(results["engines"])
    times = {row["label"]: row["figures"] for row in results["rows"]}
    rows = []
    for label, ratio in speed_ups(results):
        figures = times.get(label, {})
        cells = [number(figures[engine]["run_ms"]) if engine in figures else "" for engine in engines]
        rows.append([label, *cells, f"{ratio:.2f}x"])
    return markdown(["Workload", *(f"{title(engine)}, ms" for engine in engines), "Speed-up"], rows)


def cost_table(results: Results) -> str:
    engines = contenders(results)
    rows = []
    for row in results["rows"]:
        figures = [row["figures"].get(engine) for engine in engines]
        cells = [
            " / ".join(number(f[key]) if f else "-" for f in figures)
            for key in ("load_ms", "first_result_ms", "peak_mb")
        ]
        rows.append([row["label"], *cells, " / ".join(f"{f['error']:.0e}" if f else "-" for f in figures)])
    return markdown(["Workload", "Load, ms", "First result, ms", "Peak memory, MB", "Error"], rows)


def tables(results: Results) -> str:
    versions = ", ".join(f"{title(engine)} {version}" for engine, version in results["engines"].items())
    subject, *peers = map(title, contenders(results))
    parts = [
        f"{results['machine']}; threads: {results['threads']}; rounds: {results['rounds']}. {versions}.",
        f"Time per run, and {subject}'s speed-up over the fastest of its peers ({', '.join(peers)}):",
        speed_table(results),
        f"Each cell is {' / '.join([subject, *peers])}. The first result counts from the start of loading:",
        cost_table(results),
    ]
    return "\n\n".join(parts + [f"FAILED: {failure}" for failure in results["failures"]])


def chart(results: Results) -> str:
    """Bars from zero, best first, with a line where the faster peer stands."""
    ratios = speed_ups(results)
    count = len(results["rows"])
    bars = sorted(ratios[:count], key=lambda bar: -bar[1]) + ratios[count:]
    width, left, top, pitch = 760, 190, 62, 22
    bottom = top + pitch * len(bars)
    unit = (width - left - 60) / max([1.0] + [ratio for _, ratio in bars])
    subject, *peers = map(title, contenders(results))

    def text(x: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{x:.1f}" y="{y}" {style}>{escape(words)}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 30}" '
        f'viewBox="0 0 {width} {bottom + 30}" font-family="sans-serif" font-size="13" fill="#1f2328">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(
            16, 26, f"{subject}'s speed over the faster of {' and '.join(peers)}", 'font-size="16" font-weight="bold"'
        ),
        text(16, 46, f"{results['machine']}; threads: {results['threads']}; float32", 'fill="#59636e"'),
    ]
    for index, (label, ratio) in enumerate(bars):
        y, is_mean = top + pitch * index, index >= count
        colour = "#c2570c" if ratio < 1 else "#123c69" if is_mean else "#3d7fc4"
        weight = 'font-weight="bold"' if is_mean else ""
        parts += [
            text(left - 8, y + 13, label, f'text-anchor="end" {weight}'),
            f'<rect x="{left}" y="{y}" width="{ratio * unit:.1f}" height="17" fill="{colour}"/>',
            text(left + max(ratio, 1) * unit + 6, y + 13, f"{ratio:.2f}x", weight),
        ]
    parts += [
        f'<path d="M{left + unit:.1f} {top - 4}V{bottom + 2}" stroke="#1f2328" stroke-dasharray="3 3"/>',
        text(left + unit, bottom + 17, "faster peer", 'text-anchor="middle" fill="#59636e"'),
        "</svg>",
    ]
    return "\n".join(parts)
