"""The Foxglove layout against the manual, whose tables other tests compare with the nodes."""

import json
import re
from pathlib import Path

from dualbr_ros.config import config_path

DOCS = Path(__file__).parent.parent / "docs"


def test_the_layout_places_each_panel_once_and_shows_only_published_topics():
    layout = json.loads(config_path("pipeline.foxglove.json").read_text())
    placed = re.findall(r'"(\w+!\w+)"', json.dumps(layout["layout"]))
    assert sorted(placed) == sorted(layout["configById"])
    manual = "".join(page.read_text() for page in DOCS.glob("*.md"))
    published = set(re.findall(r"^\| `([\w/]+)` \| `\w+_msgs/", manual, re.MULTILINE))
    shown = set(re.findall(r'"(?:/dualbr/|(?=/))([\w/]+)"', json.dumps(layout)))
    assert {"mid/image_raw", "/diagnostics"} <= shown <= published
