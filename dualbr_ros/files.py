"""Reading the YAML and CSV files that users type."""

import csv
import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator
from pydantic_core import PydanticCustomError
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError

from dualbr_ros.errors import InputError, blaming

MAX_SETTINGS_BYTES = 1 << 16
MISSPELT = 0.85  # a key that is this much like a known one was meant to be it
# OpenCV's first line is no YAML. VIO packages need it, so their users add it to other files too.
_OPENCV_DIRECTIVE = re.compile(rb"^(\xef\xbb\xbf)?%YAML(: ?1\.[0-9]| 1\.0)", re.MULTILINE)


class Settings(BaseModel):
    """An immutable, validated section of a YAML file. A key that it does not know is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _check_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation in (
            int,
            float,
        ):
            raise PydanticCustomError("flag", "should be a number")
        # Any other number may stand in quotes, but a `Literal` takes no text.
        return int(value) if info.field_name == "version" and value == "1" else value


S = TypeVar("S", bound=Settings)


class _Constructor(SafeConstructor):
    """Plain data only, and OpenCV's matrices as the mappings that they are."""


_Constructor.add_constructor("tag:yaml.org,2002:opencv-matrix", SafeConstructor.construct_yaml_map)


def read_limited(path: str | Path, max_bytes: int) -> bytes:
    """A whole file, or an `InputError` if it is missing or larger than this."""
    try:
        with open(path, "rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(content) > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes >> 10} KiB")
    return content


def load_yaml(path: str | Path, max_bytes: int = MAX_SETTINGS_BYTES) -> Any:
    """The plain data in a YAML or JSON file, or an `InputError` that names the file and line."""
    content = read_limited(path, max_bytes)
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        documents = list(yaml.load_all(_OPENCV_DIRECTIVE.sub(b"#", content)))
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        hint = "; retype the no-break spaces in the file" if "\xa0".encode() in content else ""
        raise InputError(f"{path}, line {line}: {error.problem}{hint}") from None
    except Exception as error:  # the parser lets Python's own errors out, as for a month of 13
        reason = str(error).partition("\n")[0]
        raise InputError(f"{path}: not valid YAML: {reason}") from None
    first, *others = [document for document in documents if document is not None] or [None]
    if others:
        raise InputError(f"{path}: it holds several documents, between lines of ---: keep one")
    return first


def load_settings(path: str | Path, kind: type[S]) -> S:
    """Read a YAML file as `kind`, or raise an `InputError` that names the file and the keys."""
    content = load_yaml(path)
    with blaming(path):
        return validated(content, kind)


def known_keys(content: Any, kind: type[Settings], aliases: Mapping[str, Sequence[str]]) -> Any:
    """What `kind` needs from another program's file, in any case and under its own names.

    Other keys are left out, but for one that misspells a missing key: `validated` refuses that.
    """
    if not isinstance(content, dict):
        return content

    def plain(key: Any) -> str:
        return re.sub("[ _-]", "", str(key).lower())

    ours = {plain(name): key for key in kind.model_fields for name in (key, *aliases.get(key, ()))}
    known: dict[Any, Any] = {}
    for key, value in content.items():
        if plain(key) in ours and known.setdefault(ours[plain(key)], value) != value:
            raise InputError(f"{ours[plain(key)]} is given twice, the second time as {key}")
    missing = [name for name, key in ours.items() if key not in known]
    for key in content:
        if plain(key) not in ours and difflib.get_close_matches(plain(key), missing, 1, MISSPELT):
            known[str(key)] = content[key]
    return {key: value for key, value in known.items() if value is not None}


def validated(content: Any, kind: type[S]) -> S:
    """Plain data as `kind`, or an `InputError` that names the keys."""
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        raise InputError("; ".join(_explain(each, kind) for each in error.errors())) from None


def _explain(problem: Any, kind: type[Settings]) -> str:
    """Say which key is wrong, and what it should hold."""
    keys = [key for key in problem["loc"] if isinstance(key, str)]
    name = ".".join(keys) or "the file"
    section: Any = kind
    for key in keys[:-1]:
        annotation = section.model_fields[key].annotation
        section = getattr(annotation, "__args__", [annotation])[0]
    known = getattr(section, "model_fields", {})
    field = known.get(keys[-1]) if keys else None
    meaning = f" ({field.description})" if field and field.description else ""
    match problem["type"]:
        case "extra_forbidden":
            similar = difflib.get_close_matches(keys[-1], known, n=1) or known
            return f"{name} is not a known key: use {', '.join(similar)}"
        case "missing":
            return f"{name} is missing{meaning}"
        case "model_type":
            return f"{name} should hold lines of the form 'key: value'"
        case "value_error":
            return str(problem["ctx"]["error"])
    demand = problem["msg"].removeprefix("Input ")
    return f"{name} {demand}, not {problem['input']!r:.40}{meaning}"


def csv_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each row of a CSV file that is not blank."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        if "\0" in (start := file.read(MAX_SETTINGS_BYTES)):
            raise InputError(f"{path}: save it as UTF-8")
        file.seek(0)
        reader = csv.reader(file, delimiter=max(",;\t", key=start.count))
        try:
            for row in reader:
                if any(cells := [cell.strip() for cell in row]):
                    yield reader.line_num, cells
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}") from None
