"""The folders form floors, and each includes only those below it."""

import ast
import graphlib
import re
import unittest

from command import ROOT

# From the bottom up. Folders in one set do not know each other.
FLOORS = [
    {"engine", "properties/plumbing", "python"},
    {"properties/loop"},
    {"properties/trace"},
    {"properties/model", "properties/targets"},
    {"properties/explain"},
    {"properties/invariants"},
    {"properties/check"},
    {"properties/shrink", "properties/fixes", "properties/corpus"},
    {"properties/generate", "properties/report"},
    {"steps"},
    {"fuzz"},
    {"cli"},
]
HEIGHT = {folder: height for height, floor in enumerate(FLOORS) for folder in floor}


def folder_of(path):
    return re.match(r"properties/\w+|\w+", path)[0]


def includes_against_the_floors(path, text):
    own = folder_of(path)
    included = re.findall(r'^#include "(.*)"', text, re.MULTILINE)
    return [
        each for each in included if "/" in each and folder_of(each) != own and HEIGHT[folder_of(each)] >= HEIGHT[own]
    ]


STAGES = ["facts", "measure", "evidence", "verdict", "answer", "process"]


def imports_within_watch():
    """The modules that each module imports, anywhere in it, all named as "stage.module"."""
    files = {f"{file.parent.name}.{file.stem}": file for file in (ROOT / "python/leakloop/watch").glob("*/*.py")}
    found = {}
    for name, file in files.items():
        nodes = [node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.ImportFrom)]
        names = {
            each for node in nodes for alias in node.names for each in (node.module, f"{node.module}.{alias.name}")
        }
        found[name] = {each.removeprefix("leakloop.watch.") for each in names} & set(files)
    return found


class Floors(unittest.TestCase):
    def test_each_folder_includes_only_those_below_it(self):
        folders = set()
        for top in ["engine", "properties", "steps", "fuzz", "cli", "python"]:
            for file in (ROOT / top).rglob("*"):
                if file.suffix in (".h", ".cpp", ".cu"):
                    path = file.relative_to(ROOT).as_posix()
                    folders.add(folder_of(path))
                    self.assertEqual(includes_against_the_floors(path, file.read_text()), [], path)
        self.assertEqual(folders, set(HEIGHT))

    def test_each_stage_of_watch_imports_only_those_before_it_and_nothing_in_a_circle(self):
        imports = imports_within_watch()
        self.assertEqual({name.partition(".")[0] for name in imports}, {*STAGES, "startup"})
        self.assertIn("measure.session", imports["process.watcher"])
        for name, imported in imports.items():
            for each in imported:
                self.assertLessEqual(*(STAGES.index(one.partition(".")[0]) for one in (each, name)), (name, each))
        graphlib.TopologicalSorter(imports).prepare()

    def test_an_include_from_above_or_beside_is_noticed(self):
        headers = ["properties/check/check.h", "properties/targets/target.h", "properties/loop/heap.h"]
        text = "".join(f'#include "{header}"\n' for header in headers)
        self.assertEqual(includes_against_the_floors("properties/model/model.cpp", text), headers[:2])
