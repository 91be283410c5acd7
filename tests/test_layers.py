"""import-linter compares siblings only, so it misses a subfolder that imports from its parent."""

from collections import defaultdict
from graphlib import TopologicalSorter

import grimp
import pytest


@pytest.mark.parametrize("package", ["scheduler_core", "kscheduler_ui"])
def test_no_folders_import_each_other(package):
    graph = grimp.build_graph(package, cache_dir=None)

    def folder(module):
        is_own = module.count(".") < 2 or graph.find_children(module)
        return module if is_own else module.rpartition(".")[0]

    imports = defaultdict(set)
    for module in graph.modules:
        imported = set(map(folder, graph.find_modules_directly_imported_by(module)))
        imports[folder(module)] |= imported - {folder(module)}

    # It raises an error that names the cycle, if there is one.
    assert set(TopologicalSorter(imports).static_order()) == set(imports)
