"""Draws slow-motion.webp: the simulated camera at 20 Hz, beside the even output at 500 Hz."""

from pathlib import Path

from PIL import Image, ImageDraw

from dualbr_ros import Reconstructor, Rig, Stream
from dualbr_ros.evaluate.uniform import side_by_side
from dualbr_ros.recordings.recording import Pair
from dualbr_ros.simulate import Simulator

SIZE, RATE_HZ = (360, 270), 500
SETTLING_PAIRS, PAIRS = 3, 4
FRAME_MS = 40  # 20 times slower than life
LABELS = "Camera: 20 Hz", f"dualbr_ros: {RATE_HZ} Hz"

simulator = Simulator(Rig.load("sim"), size=SIZE)
stream = Stream(Reconstructor(simulator.rig), RATE_HZ)
pictures, earlier = [], None
for index in range(SETTLING_PAIRS + PAIRS):
    pair = Pair(simulator.gs(index), simulator.rs(index), simulator.stamp_ns(index))
    frames = stream.push(pair.gs, pair.rs, pair.stamp_ns)
    if earlier and index >= SETTLING_PAIRS:
        pictures += [Image.fromarray(p[..., ::-1]) for p in side_by_side(earlier, pair, frames)]
    earlier = pair

for picture in pictures:
    draw = ImageDraw.Draw(picture)
    for place, label in enumerate(LABELS):
        corner = place * SIZE[0] + 10, 8
        left, top, right, bottom = draw.textbbox(corner, label, font_size=15)
        draw.rounded_rectangle((left - 5, top - 5, right + 5, bottom + 5), 4, "black")
        draw.text(corner, label, "white", font_size=15)

pictures[0].save(
    Path(__file__).with_name("slow-motion.webp"),
    save_all=True,
    append_images=pictures[1:],
    duration=FRAME_MS,
    quality=55,
)
