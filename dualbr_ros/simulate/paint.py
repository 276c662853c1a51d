"""Paint the surfaces of a warehouse. No two come out the same. Lengths are in metres."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

Colour = tuple[float, ...]  # blue, green and red levels

WHITE, BLACK, STEEL = (236, 238, 238), (34, 32, 32), (150, 145, 140)
YELLOW, ORANGE, RED = (50, 195, 235), (40, 120, 230), (55, 60, 195)
BLUE, TEAL, GREEN = (165, 100, 45), (150, 145, 45), (85, 145, 70)
CARDBOARD, WOOD = (112, 158, 198), (120, 170, 200)
PAINTS = (YELLOW, ORANGE, RED, BLUE, TEAL, GREEN)
WORDS = ("FRAGILE", "PARTS", "KEEP DRY", "MOTORS", "CABLE", "OPTICS", "BOLTS", "TOOLS", "SPARES")
GRAIN_SIDE = 2048  # as large as the largest surface, so that the grain never repeats on one


class Canvas:
    """A picture that is drawn on in metres from its top left corner."""

    def __init__(self, width: float, height: float, texels_per_m: float, colour: Colour) -> None:
        self.scale = texels_per_m
        columns, rows = (max(round(side * texels_per_m), 2) for side in (width, height))
        self.image = np.empty((rows, columns, 3), np.uint8)
        cv2.rectangle(self.image, (0, 0), (columns, rows), colour, cv2.FILLED)

    def rectangle(self, x: float, y: float, width: float, height: float, colour: Colour) -> None:
        cv2.rectangle(self.image, self._at(x, y), self._at(x + width, y + height), colour, -1)

    def polygon(self, corners: Sequence[Sequence[float]] | np.ndarray, colour: Colour) -> None:
        points = np.round(np.multiply(corners, self.scale * 16)).astype(np.int32)
        cv2.fillPoly(self.image, [points], colour, cv2.LINE_AA, shift=4)

    def circle(self, x: float, y: float, radius: float, colour: Colour, line: float = 0) -> None:
        """A disc, or a ring if `line` gives its thickness."""
        size, thickness = self._at(radius, line)
        cv2.circle(self.image, self._at(x, y), size, colour, thickness or -1, cv2.LINE_AA)

    def text(self, x: float, y: float, height: float, words: str, colour: Colour) -> None:
        """Capitals that stand on the line through (x, y)."""
        size = height * self.scale / 22
        font, weight = cv2.FONT_HERSHEY_SIMPLEX, max(round(2 * size), 1)
        cv2.putText(self.image, words, self._at(x, y), font, size, colour, weight, cv2.LINE_AA)

    def _at(self, x: float, y: float) -> tuple[int, int]:
        return round(x * self.scale), round(y * self.scale)


class Painter:
    """Makes 8-bit BGR textures from one stream of random numbers."""

    def __init__(self, random: np.random.Generator) -> None:
        self._random = random
        # Equal contrast in every octave, as in photographs.
        grain: np.ndarray = np.zeros((8, 8), np.float32)
        while len(grain) < GRAIN_SIDE:
            grain = np.asarray(cv2.pyrUp(grain), np.float32)
            grain += random.random(grain.shape, np.float32) - 0.5
        self._grain = grain / grain.std()

    def plain(self, width: float, height: float, colour: Colour) -> np.ndarray:
        return self._weather(Canvas(width, height, 40, colour), 0.04)

    def floor(self, side: float, lane: tuple[float, float], shadows: np.ndarray) -> np.ndarray:
        """Concrete slabs with a lane between two radii, and shade under N×4×2 outlines."""
        uniform, middle = self._random.uniform, side / 2
        canvas = Canvas(side, side, 100, BLACK)
        for x in np.arange(0, side, 1.5):
            for y in np.arange(0, side, 1.5):
                canvas.rectangle(x, y, 1.5, 1.5, _shade((104, 104, 102), 1))
                canvas.rectangle(x, y, 1.48, 1.48, _shade((160, 160, 156), uniform(0.93, 1.07)))
        for radius in lane:
            canvas.circle(middle, middle, radius, YELLOW, line=0.1)
        for angle in np.arange(0, 2 * np.pi, 0.2):
            along = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
            dash = np.array([[0, 0], [0.08, 0], [0.08, 0.4], [0, 0.4]]) + np.array(
                [np.mean(lane), 0]
            )
            canvas.polygon(dash @ along + middle, WHITE)
        for x, y in uniform(0, side, (90, 2)):
            self._marker(canvas, x, y, 0.24)
        for x, y, size, tone in uniform((0, 0, -5, 0.6), (side, side, -3.2, 1.2), (5000, 4)):
            canvas.circle(x, y, np.exp(size), _shade((150, 150, 146), tone))
        light = Canvas(side, side, 12, (255, 255, 255))
        for outline in shadows:
            light.polygon(outline, (95, 88, 84))
        soft = cv2.resize(cv2.GaussianBlur(light.image, (0, 0), 2), canvas.image.shape[1::-1])
        return cv2.multiply(self._weather(canvas, 0.05), soft, scale=1 / 255)

    def wall(self, width: float, height: float) -> np.ndarray:
        """Blockwork with a painted foot, windows above, and doors and signs below."""
        uniform, paint = self._random.uniform, self.pick((BLUE, TEAL, GREEN))
        canvas = Canvas(width, height, 70, (172, 178, 180))
        for course, y in enumerate(np.arange(0, height, 0.25)):
            colour = paint if y > height - 1.1 else (206, 213, 216)
            for x in np.arange(-0.25 * (course % 2), width, 0.5):
                canvas.rectangle(x, y, 0.47, 0.22, _shade(colour, uniform(0.95, 1.04)))
        for x in np.arange(0.6, width - 2, 3.0):
            canvas.rectangle(x, 0.4, 2.06, 0.96, BLACK)
            for across, down in np.ndindex(4, 2):
                sky = _shade((245, 224, 196), uniform(0.85, 1))
                canvas.rectangle(x + 0.06 + across / 2, 0.46 + down * 0.45, 0.44, 0.39, sky)
            if uniform() < 0.4:
                canvas.rectangle(x - 0.1, height - 2.5, 2.2, 2.5, YELLOW)
                for y in np.arange(height - 2.4, height, 0.15):
                    canvas.rectangle(x, y, 2, 0.15, _shade(STEEL, 0.7))
                    canvas.rectangle(x, y, 2, 0.11, _shade(STEEL, uniform(1.1, 1.25)))
                canvas.text(x + 0.4, height - 1.4, 0.4, self._code(), BLACK)
            else:
                y = uniform(1.7, 2.2)
                canvas.rectangle(x, y, 1.5, 0.6, self.pick(PAINTS))
                canvas.text(x + 0.1, y + 0.4, 0.2, self.pick(WORDS), WHITE)
                self._marker(canvas, x + 1.7, y + uniform(0, 0.6), 0.5)
        return self._weather(canvas, 0.025)

    def ceiling(self, side: float) -> np.ndarray:
        canvas = Canvas(side, side, 40, (150, 148, 146))
        for x in np.arange(0, side, 0.4):
            canvas.rectangle(
                x, 0, 0.28, side, _shade((186, 184, 182), self._random.uniform(0.9, 1))
            )
        return self._weather(canvas, 0.04)

    def pillar(self, width: float, height: float) -> np.ndarray:
        canvas = Canvas(width, height, 130, (196, 200, 200))
        self._hazard(canvas, height - 1, width, 1)
        canvas.rectangle(0.03, height - 2.1, width - 0.06, 0.26, self.pick(PAINTS))
        canvas.text(0.05, height - 1.92, 0.1, self._code(), WHITE)
        self._marker(canvas, width / 2 - 0.12, height - 1.6, 0.24)
        return self._weather(canvas, 0.04)

    def carton(self, width: float, height: float, texels_per_m: float) -> np.ndarray:
        """Cardboard or a coloured pack, with tape, print and a bar code."""
        uniform = self._random.uniform
        colour = self.pick((CARDBOARD,) * 12 + (WHITE,) * 2 + PAINTS)
        colour = _shade(colour, uniform(0.8, 1.05))
        canvas = Canvas(width, height, texels_per_m, _shade(colour, 0.75))
        canvas.rectangle(0.01, 0.01, width - 0.03, height - 0.03, colour)
        canvas.rectangle(
            width * 0.45, 0, width * 0.1, height * uniform(0.2, 1), _shade(colour, 0.85)
        )
        words, ink = self.pick(WORDS), self.pick((BLACK, BLACK, RED, BLUE))
        canvas.text(width * 0.08, height * uniform(0.3, 0.45), width * 0.1, words, ink)
        x, y = width * uniform(0.05, 0.5), height * uniform(0.52, 0.65)
        canvas.rectangle(x, y, width * 0.42, height * 0.28, WHITE)
        for bar in uniform(0.03, 0.38, 10):
            canvas.rectangle(x + width * bar, y + height * 0.04, 0, height * 0.14, BLACK)
        canvas.text(x + width * 0.03, y + height * 0.26, height * 0.05, self._code(), BLACK)
        return self._weather(canvas, 0.035)

    def drum(self, girth: float, height: float) -> np.ndarray:
        colour = self.pick(PAINTS)
        canvas = Canvas(girth, height, 110, colour)
        for y in np.linspace(0, height - 0.04, 4):
            canvas.rectangle(0, y, girth, 0.04, _shade(colour, 0.6))
            canvas.rectangle(0, y, girth, 0.01, _shade(colour, 1.2))
        diamond = np.array([[0, -1], [1, 0], [0, 1], [-1, 0]]) * 0.11
        for x in np.arange(0.2, girth - 0.2, 0.6):
            canvas.polygon(np.add(diamond, (x, height / 2)), WHITE)
            canvas.text(x - 0.1, height * 0.25, 0.08, self._code(), BLACK)
        return self._weather(canvas, 0.06)

    def pallet(self, width: float, height: float) -> np.ndarray:
        canvas = Canvas(width, height, 100, WOOD)
        for x in (0.1, 0.55):
            canvas.rectangle(x * width, height * 0.25, width * 0.35, height * 0.55, BLACK)
        return self._weather(canvas, 0.08)

    def robot(self, width: float, height: float, colour: Colour) -> np.ndarray:
        """A shell with a sensor strip, a number and a bumper."""
        canvas = Canvas(width, height, 240, colour)
        canvas.rectangle(0, height * 0.12, width, height * 0.2, BLACK)
        for x in np.linspace(0.1, 0.9, 5) * width:
            canvas.circle(x, height * 0.22, height * 0.05, self.pick((WHITE, (255, 220, 90), RED)))
        canvas.text(width * 0.08, height * 0.66, height * 0.22, self._code(), WHITE)
        self._marker(canvas, width - height * 0.45, height * 0.38, height * 0.34)
        self._hazard(canvas, height * 0.8, width, height * 0.2)
        return self._weather(canvas, 0.025)

    def pick(self, choices: Sequence[Any]) -> Any:
        return choices[int(self._random.integers(len(choices)))]

    def _code(self) -> str:
        return f"{self.pick('ABCDEFGHKMPRSTXZ')}{self._random.integers(10, 100)}"

    def _marker(self, canvas: Canvas, x: float, y: float, side: float) -> None:
        """A square of random bits, like a fiducial."""
        cell = side / 8
        canvas.rectangle(x, y, side, side, WHITE)
        canvas.rectangle(x + cell, y + cell, 6 * cell, 6 * cell, BLACK)
        for across, down in np.argwhere(self._random.random((4, 4)) < 0.45).tolist():
            canvas.rectangle(x + (across + 2) * cell, y + (down + 2) * cell, cell, cell, WHITE)

    @staticmethod
    def _hazard(canvas: Canvas, y: float, width: float, height: float) -> None:
        canvas.rectangle(0, y, width, height, YELLOW)
        step = min(height, 0.15)
        stripe = np.array([[0, height], [step, height], [step + height, 0], [height, 0]])
        for x in np.arange(-height, width, 2 * step):
            canvas.polygon(np.add(stripe, (x, y)), BLACK)

    def _weather(self, canvas: Canvas, contrast: float) -> np.ndarray:
        """The picture with stains and grain."""
        rows, columns = canvas.image.shape[:2]
        top, left = self._random.integers((GRAIN_SIDE - rows, GRAIN_SIDE - columns))
        grain = self._grain[top : top + rows, left : left + columns]
        gain = cv2.convertScaleAbs(grain, alpha=128 * contrast, beta=128)
        return cv2.multiply(canvas.image, cv2.merge([gain] * 3), scale=1 / 128)


def _shade(colour: Colour, gain: float) -> Colour:
    return tuple(level * gain for level in colour)
