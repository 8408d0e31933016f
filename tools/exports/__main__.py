"""Exports real models, repairs them and compares the numbers. Only exports missing from the cache need torch."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from tools.exports import table, testdata
from tools.exports.catalog import RECIPES, Recipe
from tools.exports.validation import validate_export
from tools.oracle.tool import ROOT


def _export_missing(recipes: list[Recipe]) -> None:
    for recipe in recipes:
        if not recipe.directory.exists():
            from tools.exports import exporters

            print(f"==> Exporting {recipe.name}", file=sys.stderr, flush=True)
            exporters.export_recipe(recipe)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev exports", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these, or parts of names: bert, dynamo")
    parser.add_argument("--variant", help="only this variant: float16, bfloat16, bfloat16-float32-head")
    parser.add_argument("--table", type=Path, default=ROOT / "build/exports.md", help="the path of the Markdown table")
    parser.add_argument("--testdata", action="store_true", help="rewrite the models in testdata/, and validate nothing")
    options = parser.parse_args()

    recipes = [recipe for recipe in RECIPES if any(name in recipe.name for name in options.names or [""])]
    _export_missing(recipes)
    if options.testdata:
        testdata.write_testdata()
        return 0
    exports = [each for recipe in recipes for each in recipe.list_exports() if options.variant in (None, each.variant)]
    if not exports:
        parser.error(f"no export matches; the names are {', '.join(recipe.name for recipe in RECIPES)}")

    validations = []
    for export in exports:
        validations.append(validate_export(export))
        print(table.format_line(validations[-1]), flush=True)
    options.table.parent.mkdir(parents=True, exist_ok=True)
    options.table.write_text(table.format_markdown(validations))
    print(f"{table.format_summary(validations)}\nThe table is in {options.table}")
    return int(any(validation.problems for validation in validations))


if __name__ == "__main__":
    sys.exit(main())
