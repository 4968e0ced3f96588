"""Each thing that varies has one home. `make lint` checks the direction of imports."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter

import pytest

from factsum_jax.settings import registry
from factsum_jax.settings.schema import SETTINGS
from tests.helpers import ROOT

PACKAGE = ROOT / "factsum_jax"
SOURCES = {path.relative_to(PACKAGE).as_posix(): path.read_text() for path in PACKAGE.rglob("*.py")}


def files_matching(pattern):
    return {name for name, text in SOURCES.items() if re.search(pattern, text)}


def test_only_the_public_interface_lies_at_the_top():
    assert {name for name in SOURCES if "/" not in name} == {"__init__.py", "__main__.py"}


@pytest.mark.parametrize("family", registry.FAMILIES)
def test_a_family_is_named_only_in_the_registry_its_own_file_and_those_built_on_it(family):
    named = files_matching(rf"(?i)\b{family}")
    if family in SETTINGS["model"].default:
        assert len(re.findall(rf"(?i)\b{family}", SOURCES["settings/schema.py"])) == 1
        named.remove("settings/schema.py")
    own = registry.FAMILIES[family]
    files = {
        f"models/families/{name}.py"
        for name, kind in registry.FAMILIES.items()
        if issubclass(kind, own)
    }
    assert named == {*files, "settings/registry.py"}


def test_only_kernels_ask_which_device_they_are_on():
    asking = files_matching(r"default_backend|platform_dependent|on_cpu")
    assert {name.partition("/")[0] for name in asking} == {"kernels"}


def test_no_folder_of_the_package_holds_more_than_a_screen_of_files():
    files = (path for path in PACKAGE.rglob("*.*") if path.suffix != ".pyc")
    counts = Counter(path.parent for path in files if path.name != "__init__.py")
    assert [folder for folder, count in counts.items() if count > 15] == []


def test_no_imports_run_in_a_circle_not_even_late_ones_or_those_for_types():
    imports = {
        f"factsum_jax.{name.removesuffix('.py').replace('/', '.')}": {
            module
            for node in ast.walk(ast.parse(text))
            if isinstance(node, ast.ImportFrom)
            for module in (node.module, *(f"{node.module}.{each.name}" for each in node.names))
        }
        for name, text in SOURCES.items()
    }
    assert set(TopologicalSorter(imports).static_order()) > imports.keys()  # A circle raises.


def test_every_entry_of_the_registry_can_be_imported():
    tables = [table for table in vars(registry).values() if isinstance(table, registry.Registry)]
    assert len(tables) == 7
    assert all(callable(entry) for table in tables for entry in table.values())
    assert {*registry.LOSS_TERMS, *registry.TARGET_FORMATS} <= SETTINGS.keys()
