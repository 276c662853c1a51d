"""Draws rivals.svg from the JSON of `dualbr bench --rivals`, whose path is the argument."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

LINES = {
    "two": ("Two cameras", "#2563eb", "-"),
    "two_split": ("Two cameras behind a beam splitter", "#2563eb", "--"),
    "gs_alone": ("GS camera alone", "#5d6675", "-"),
    "rs_and_gyro": ("RS camera with an ideal gyro", "#d97a1a", "-"),
}
FIGURES = {  # each one's label and scale, and the lead that counts as a win
    "psnr": ("PSNR, dB", 1, 0.3),
    "found": ("Tags found, %", 100, 5),
    "corner_error_px": ("Corner error, px", 1, -0.05),
    "tracked": ("Images with a SLAM pose, %", 100, 5),
}

result = json.loads(Path(sys.argv[1]).read_text())
lights, speeds = result["setup"]["lights"], result["setup"]["speeds"]


def curve(contender: str, speed: float, figure: str) -> np.ndarray:
    """The mean over the scenes at each light, or NaN."""
    rows = [r for r in result["rivals"] if (r["contender"], r["speed"]) == (contender, speed)]
    return np.array([r[figure] for r in rows], float).reshape(-1, len(lights)).mean(axis=0)


plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "rivals", "font.size": 10}
sheet, grid = plt.subplots(
    len(FIGURES), len(speeds), figsize=(9, 9), sharex=True, sharey="row", layout="constrained"
)
for row, (figure, (label, scale, lead)) in zip(grid, FIGURES.items(), strict=True):
    row[0].set_ylabel(label)
    for axes, speed in zip(row, speeds, strict=True):
        curves = {name: scale * curve(name, speed, figure) for name in LINES}
        for name, (legend, colour, dashes) in LINES.items():
            axes.semilogx(lights, curves[name], dashes, marker=".", color=colour, label=legend)
        best_of_one = np.fmax(curves["gs_alone"] / lead, curves["rs_and_gyro"] / lead)
        for light in np.compress(curves["two"] / lead - best_of_one >= 1, lights):
            axes.axvspan(light / 2, light * 2, color="#2563eb", alpha=0.1, linewidth=0)
        axes.set_xticks(lights, [f"{light:g}" for light in lights])
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
for axes, speed in zip(grid[0], speeds, strict=True):
    axes.set_title(f"Swinging at up to {speed:g} rad/s")
sheet.supxlabel("Light, in electrons a pixel in 1 ms. Shaded: two cameras beat both rivals.")
sheet.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
sheet.savefig(Path(__file__).with_name("rivals.svg"), metadata={"Date": None})
