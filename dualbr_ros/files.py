"""Reading the YAML files that users type, and writing output whole or not at all."""

import difflib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator
from pydantic_core import PydanticCustomError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError

from dualbr_ros.errors import InputError

MAX_SETTINGS_BYTES = 1 << 16


class Settings(BaseModel):
    """An immutable, validated section of a YAML file. A key that it does not know is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_flags_for_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation in (
            int,
            float,
        ):
            raise PydanticCustomError("flag", "should be a number")
        return value


S = TypeVar("S", bound=Settings)


def load_settings(path: str | Path, kind: type[S]) -> S:
    """Read a YAML file as `kind`, or raise an `InputError` that names the file and the keys."""
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_SETTINGS_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_SETTINGS_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_SETTINGS_BYTES >> 10} KiB")
    try:
        parsed = YAML(typ="safe", pure=True).load(content)
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        hint = "; retype the no-break spaces in the file" if "\xa0".encode() in content else ""
        raise InputError(f"{path}, line {line}: {error.problem}{hint}") from None
    except Exception as error:  # the parser lets Python's own errors out, as for a month of 13
        reason = str(error).partition("\n")[0]
        raise InputError(f"{path}: not valid YAML: {reason}") from None
    try:
        return validated(parsed, kind)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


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


@contextmanager
def written_whole(path: str | Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a place to write a file or folder, which becomes `path` only if the block succeeds."""
    path = Path(path).absolute()
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists: choose another name, or pass --overwrite")
    path.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=f".{path.name}.partial-", dir=path.parent))
    try:
        draft = staging / path.name
        yield draft
        if draft.is_dir() and path.is_dir():
            path.rename(staging / f"{path.name}.replaced")
        draft.replace(path)
    finally:
        shutil.rmtree(staging)
