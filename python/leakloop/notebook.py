"""The cell magic `%%leakloop`, which `%load_ext leakloop` adds."""

from __future__ import annotations

import ast
from typing import Any

from IPython.core.magic import Magics, cell_magic, magics_class
from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring
from IPython.display import display

from leakloop.inside import watching
from leakloop.watch.facts import source


@magics_class
class LeakloopMagics(Magics):
    @magic_arguments()
    @argument("--allow", action="append", default=[], metavar="HOLDER", help="a name that is meant to grow")
    @argument("--output", metavar="FILE", help="keep the JSON report up to date in this file")
    @argument("--html", metavar="FILE", help="keep the page up to date in this file")
    @cell_magic
    def leakloop(self, line: str, cell: str) -> Any:
        """Runs the cell, and shows whether its loops' memory grows, who holds it and what to change."""
        options = parse_argstring(self.leakloop, line)
        output, html = (each and each.strip("'\"") for each in (options.output, options.html))
        shell: Any = self.shell
        # The magic's own line stays as a comment, so that lines have the numbers that the notebook shows.
        text = shell.transform_cell(f"# %%leakloop {line}".rstrip() + f"\n{cell}")
        file = shell.compile.cache(text, len(shell.history_manager.input_hist_raw) - 1)
        tree = shell.transform_ast(shell.compile.ast_parse(text, filename=file))
        last = tree.body.pop().value if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        statements = shell.compile(tree, file, "exec")
        expression = last and shell.compile(ast.Expression(last), file, "eval")
        report = None
        try:
            with watching(options.allow, output=output, html=html, name=source.cell_name(file) or "the cell") as report:
                exec(statements, shell.user_global_ns, shell.user_ns)
                return expression and eval(expression, shell.user_global_ns, shell.user_ns)
        finally:
            if report is not None:
                display(report)
