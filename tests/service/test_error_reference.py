"""Every error and warning of the library and service has a specific code, and docs/errors.md lists the API's."""

import ast
import importlib
import re
from dataclasses import dataclass

import pytest

from helpers import ROOT
from voxllr.errors import BundleError, CodedWarning, SettingsError, VoxllrError, WeightsError
from voxllr_service.api.problems import ROUTER_CODES

# The default codes of classes that have several causes.
GENERAL_CODES = {
    "error",
    "warning",
    "invalid_input",
    "unreadable_audio",
    "unsupported_audio",
    "limit_exceeded",
    "unavailable",
    "not_found",
    "forbidden",
    "unauthenticated",
}
# Modules whose errors reach only the command line or a starting server.
OFFLINE_MODULES = re.compile(
    r"/(cli|bundle|runtime|networks|maths|reports)/|/store/(importing|keys|speaker_models)\.py"
)
OFFLINE_ERRORS = BundleError, SettingsError, WeightsError


@dataclass(frozen=True)
class Construction:
    """A call that creates an error or a warning. `codes` is empty if it passes on the code of another."""

    location: str
    codes: frozenset[str]
    is_offline: bool


def find_literals(expression):
    """Return the strings that `expression` can evaluate to, as far as they are literals in it."""
    if isinstance(expression, ast.IfExp):
        return find_literals(expression.body) | find_literals(expression.orelse)
    if isinstance(expression, ast.Call):  # the default of a look-up
        return frozenset().union(*map(find_literals, expression.args))
    is_string = isinstance(expression, ast.Constant) and isinstance(expression.value, str)
    return frozenset([expression.value] if is_string else [])


def find_code_indices(tree):
    """Return the index of the positional parameter `code` for each function in `tree` that has one."""
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    parameters = {node.name: [item.arg for item in node.args.args if item.arg != "self"] for node in functions}
    return {name: names.index("code") for name, names in parameters.items() if "code" in names}


def find_code_argument(call, code_indices):
    index = code_indices.get(ast.unparse(call.func).removeprefix("self."))
    if index is not None and index < len(call.args):
        return call.args[index]
    return next((keyword.value for keyword in call.keywords if keyword.arg == "code"), None)


def has_plain_warning(call):
    """Return whether `call` passes `warnings` a literal string, which has no code."""
    values = (keyword.value for keyword in call.keywords if keyword.arg == "warnings")
    items = (item for value in values for item in getattr(value, "elts", ()))
    return any(isinstance(item, ast.Constant | ast.JoinedStr) for item in items)


def iter_constructions(path, module):
    tree = ast.parse(path.read_text())
    code_indices = find_code_indices(tree)
    for node in ast.walk(tree):
        if not isinstance(node, ast.Call):
            continue
        location = f"{path.relative_to(ROOT)}:{node.lineno}"
        called = getattr(module, node.func.id, None) if isinstance(node.func, ast.Name) else None
        is_offline = called in OFFLINE_ERRORS or bool(OFFLINE_MODULES.search(location))
        if has_plain_warning(node):
            yield Construction(location, frozenset(["warning"]), is_offline)
        if code := find_code_argument(node, code_indices):
            yield Construction(location, find_literals(code), is_offline)
        elif isinstance(called, type) and issubclass(called, VoxllrError | CodedWarning):
            yield Construction(location, frozenset([called.code]), is_offline)


@pytest.fixture(scope="module")
def constructions():
    found = []
    for root in (ROOT / "models", ROOT / "service"):
        for path in root.glob("voxllr*/**/*.py"):
            if re.search(r"(Error|Warning)\(|code=|warnings=", path.read_text()):
                name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
                found += iter_constructions(path, importlib.import_module(name))
    return found


def collect_codes(constructions):
    proxy_codes = re.findall(r'"code":"(\w+)"', (ROOT / "deploy/nginx.conf").read_text())
    return {code for item in constructions for code in item.codes} | {*ROUTER_CODES.values(), *proxy_codes}


def read_documented_codes():
    first_cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/errors.md").read_text(), re.MULTILINE)
    return {code for cell in first_cells for code in re.findall(r"`(\w+)`", cell)}


def test_no_error_has_general_code_of_its_class(constructions):
    assert [item.location for item in constructions if item.codes & GENERAL_CODES] == []


def test_codes_are_snake_case(constructions):
    assert [code for code in collect_codes(constructions) if not re.fullmatch(r"[a-z]+(_[a-z0-9]+)*", code)] == []


def test_reference_lists_every_code_of_api(constructions):
    api_codes = collect_codes([item for item in constructions if not item.is_offline])
    assert sorted(api_codes - read_documented_codes()) == []


def test_reference_lists_no_code_that_source_lacks(constructions):
    assert sorted(read_documented_codes() - collect_codes(constructions)) == []
