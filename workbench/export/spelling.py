"""A function's source as its author wrote it, moved to another margin."""

from __future__ import annotations

import ast
import warnings

from workbench.expr.definitions import Definition, first_line


def text_of(node: Definition, text: str, margin: str = "") -> str:
    """The user's own spelling and comments, where those still mean `node`."""
    if isinstance(node, ast.Lambda):
        own = ast.get_source_segment(text, node) or ""
        own = own if node.lineno == node.end_lineno else ""
    else:
        lines = text.split("\n")[first_line(node) - 1 : node.end_lineno]
        indent = lines[0][: node.col_offset]
        own = "\n".join(line.strip() and margin + line.removeprefix(indent) for line in lines)
    if _means(own, node, margin):
        return own
    plain = ast.unparse(node).split("\n")
    return "\n".join(line and margin + line for line in plain)


def _means(text: str, node: Definition, margin: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            (statement,) = ast.parse(f"if 1:\n{text}" if margin else text).body
    except (SyntaxError, ValueError):
        return False
    found: ast.AST = statement.body[0] if isinstance(statement, ast.If) else statement
    return ast.dump(found.value if isinstance(found, ast.Expr) else found) == ast.dump(node)
