"""A reader who meets a class's name must not have to ask which one is meant."""

import ast
from collections import defaultdict

from docs.pages import ROOT


def test_no_two_classes_have_one_name():
    homes = defaultdict(list)
    for path in ROOT.glob("MERIT*/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(path.relative_to(ROOT).as_posix())
    assert {"Result", "MERITStagingLogic", "MERITTrainingWidget"} <= homes.keys()
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
