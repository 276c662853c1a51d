"""A node's parameters as one typed record: validated first, then declared with their ranges."""

from typing import Any, TypeVar

from pydantic import ValidationError
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node

from dualbr_ros.errors import InputError
from dualbr_ros.files import Settings

S = TypeVar("S", bound=Settings)


def declare_parameters(node: Node, kind: type[S]) -> S:
    """Declare each field of `kind` as a read-only parameter, and return their values."""
    given = {}
    for name, field in kind.model_fields.items():
        # Any type at first: ROS would refuse `rate: 2` for not being 2.0.
        untyped = ParameterDescriptor(dynamic_typing=True)
        given[name] = node.declare_parameter(name, field.default, untyped).value
        node.undeclare_parameter(name)
    try:
        values = kind.model_validate(given)
    except ValidationError as error:
        problems = (
            f"{problem['loc'][0]} {problem['msg'].removeprefix('Input ')}, not {problem['input']!r}"
            for problem in error.errors()
        )
        raise InputError(f"{node.get_name()}: {'; '.join(problems)}") from None
    for name, schema in kind.model_json_schema()["properties"].items():
        node.declare_parameter(name, getattr(values, name), _describe(schema), ignore_override=True)
    return values


def _describe(schema: dict[str, Any]) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(description=schema["description"], read_only=True)
    if "enum" in schema:
        descriptor.additional_constraints = ", ".join(schema["enum"])
    elif schema["type"] == "integer":
        low, high = schema["minimum"], schema["maximum"]
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=high)]
    elif schema["type"] == "number":
        low, high = float(schema["minimum"]), float(schema["maximum"])
        descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    return descriptor
