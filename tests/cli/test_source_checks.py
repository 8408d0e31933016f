"""The structural checks of tools/lint.py, on small source trees."""

from pathlib import Path

import pytest

from tools.source_checks import find_layer_violations, find_operator_strings

TREE = {
    "cmake/Layers.cmake": "# Lowest first (a comment).\nset(DTYPEFIX_LAYERS\n  ir/ops\n  ir\n  passes/patterns\n  cli)",
    "ir/ops/op_table.inc": 'OP(Add, kOnnx, "Add", )\nOP(MsGelu, kMicrosoft, "Gelu", )\n',
    "ir/graph.h": "",
    "cli/job.h": "",
    "tests/support.h": "",
}


@pytest.fixture
def run_check(tmp_path):
    """run_check(check, file, text) adds one file to TREE, and returns the check's errors for it."""

    def run(check, file, text, layers=TREE["cmake/Layers.cmake"]):
        for name, content in {**TREE, "cmake/Layers.cmake": layers, file: text}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)
        return list(check(tmp_path, [Path(file)]))

    return run


@pytest.mark.parametrize(
    ("file", "header"),
    [
        ("cli/job.cc", '"ir/graph.h"'),
        ("ir/graph.cc", '"ir/graph.h"'),
        ("ir/graph.cc", '"absl/status/status.h"'),
        ("tests/ir/graph_test.cc", '"cli/job.h"'),
        ("examples/pass/main.cc", '"cli/job.h"'),
    ],
)
def test_downward_and_external_includes_are_accepted(run_check, file, header):
    assert run_check(find_layer_violations, file, f"#include {header}\n") == []


@pytest.mark.parametrize(
    ("file", "header"),
    [
        ("ir/graph.cc", '"cli/job.h"'),
        ("ir/graph.cc", "<cli/job.h>"),
        ("ir/graph.cc", '"../cli/job.h"'),
        ("ir/ops/op_info.h", '"ir/graph.h"'),
        ("cli/job.cc", '"tests/support.h"'),
        ("cmake/precompiled.h", '"ir/graph.h"'),
    ],
)
def test_upward_include_is_reported_with_its_line(run_check, file, header):
    [error] = run_check(find_layer_violations, file, f"#pragma once\n\n#include {header}\n")
    assert error.startswith(f"{file}:3: '{Path(file).parent}' includes ")


def test_unlisted_directory_is_reported(run_check):
    assert run_check(find_layer_violations, "cli/extra/a.h", "") == [
        "cli/extra/a.h: directory 'cli/extra' is not listed in cmake/Layers.cmake"
    ]


def test_directory_listed_twice_is_reported(run_check):
    errors = run_check(find_layer_violations, "ir/a.cc", "", layers="set(DTYPEFIX_LAYERS ir cli ir)")
    assert errors == ["cmake/Layers.cmake: duplicate directory 'ir'"]


@pytest.mark.parametrize(
    "code",
    ['node.Is("Add")', '{"a", "Gelu"}', '"Add|Gelu"', 'R"x(Add Gelu)x"', 'f(\'"\', "Add")', "f(1'000, \"Add\", 'a')"],
)
def test_operator_string_is_reported_with_its_line(run_check, code):
    [error] = run_check(find_operator_strings, "cli/job.cc", f"// Comment.\n{code};\n")
    assert error.startswith("cli/job.cc:2: the string ")


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("cli/job.cc", '// "Add"\n/* "Add"\n*/'),
        ("cli/job.cc", 'f("Add a flag", "", OpKind::kAdd, "use \\"Add\\"")'),
        ("ir/ops/op_info.cc", '"Add"'),
        ("passes/patterns/matcher.cc", '"Add"'),
        ("tests/ir/graph_test.cc", '"Add"'),
        ("examples/pass/main.cc", '"Add"'),
    ],
)
def test_comments_messages_and_exempt_trees_may_name_operators(run_check, file, code):
    assert run_check(find_operator_strings, file, code) == []
