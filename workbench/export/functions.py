"""The user's functions as code, with the variables that they read."""

from __future__ import annotations

import ast
import builtins
import copy
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from workbench.core.redaction import redacted
from workbench.core.user_code import global_names, outer_variables
from workbench.export.layout import INDENT, called, laid_out, prefixed
from workbench.export.scope import Scope, Unwritable
from workbench.export.spelling import text_of
from workbench.expr import definitions


class Needs:
    """The variables of some functions. Those that cannot be top-level names become `private`."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.private: dict[str, str] = {}

    def need(self, name: str, value: Any, private: bool = False) -> None:
        bound = self.scope.bind(name, value)
        if (private or bound != name) and self.private.setdefault(name, bound) != bound:
            raise Unwritable

    def enclosed(self, name: str, define: Callable[[str], str]) -> str:
        """The definition of `name`, given a margin, in a function if it has private variables."""
        if not self.private:
            return define("")
        if name in self.private:
            raise Unwritable
        maker = self.scope.fresh(f"make_{name}")
        self.scope.values[maker] = object()
        made = laid_out(prefixed(f"{name} = ", called(maker, self.private.values())))
        head = f"def {maker}({', '.join(self.private)}):"
        return f"{head}\n{define(INDENT)}\n\n{INDENT}return {name}\n\n\n{made}"


def _variables(function: FunctionType) -> dict[str, Any]:
    """The globals and enclosing variables that it uses, as they are now."""
    used = global_names(function.__code__)
    found = {name: getattr(builtins, name) for name in used if hasattr(builtins, name)}
    found |= outer_variables(function)
    found = {name: found[name] for name in (*used, *found) if name in found}
    found.pop("__class__", None)
    return found


def _names(*trees: ast.AST | None) -> list[str]:
    nodes = (node for tree in trees if tree for node in ast.walk(tree))
    return list(dict.fromkeys(node.id for node in nodes if isinstance(node, ast.Name)))


def _annotations(tree: ast.AST) -> Iterator[tuple[ast.AST, str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            yield node, "annotation"
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield node, "returns"


def _reads_with_secrets(nodes: list[ast.AST], values: Iterable[Any]) -> bool:
    """Whether code, such as a loop's step, calls a reader and holds a login, query or options."""
    calls = [node for node in nodes if isinstance(node, ast.Call) and (node.args or node.keywords)]
    if not any(re.search(r"\bread(_\w+)?$", ast.unparse(call.func)) for call in calls):
        return False
    held = [*(node.value for node in nodes if isinstance(node, ast.Constant)), *values]
    texts = [repr(value)[1:-1] for value in held if type(value) in (str, list, tuple, dict)]
    url = "".join(sorted(texts, key=lambda text: "://" not in text))  # it may be built of parts
    options = (one.arg == "storage_options" for call in calls for one in call.keywords)
    return redacted(url) != url or any(options)


class Source:
    """One function. Making this writes out what the function needs."""

    def __init__(self, function: FunctionType, needs: Needs, decorated: bool = False) -> None:
        found = definitions.find(function.__code__)
        if found is None:
            raise Unwritable
        self.node, self.text = copy.deepcopy(found[0]), found[1]
        self.function, self.needs, self.scope = function, needs, needs.scope
        self.known = {**vars(sys.modules["builtins"]), **function.__globals__}
        self._need_variables()
        self._fix_defaults()
        if not isinstance(self.node, ast.Lambda):
            self._need_annotations()
            if not decorated:
                self.node.decorator_list = []
            for name in _names(*self.node.decorator_list):
                if name in self.known:
                    needs.need(name, self.known[name])

    def _need_variables(self) -> None:
        nodes = list(ast.walk(self.node))
        spelled = {node.id for node in nodes if isinstance(node, ast.Name)}
        attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        rebound = {n for node in nodes if isinstance(node, ast.Nonlocal) for n in node.names}
        stored = {n for node in nodes if isinstance(node, ast.Global) for n in node.names}
        variables = _variables(self.function)
        if _reads_with_secrets(nodes, variables.values()):
            raise Unwritable
        for name, value in variables.items():
            if name not in spelled | rebound:
                continue
            self.needs.need(name, value, private=name in rebound)
            if name in stored and name in self.needs.private:
                raise Unwritable
            if isinstance(value, ModuleType) and self.scope.holds(value.__name__, value):
                self._need_submodules(value, attributes)

    def _need_submodules(self, package: ModuleType, attributes: set[str]) -> None:
        """`import urllib` alone does not give `urllib.parse`."""
        for name in attributes:
            path = f"{package.__name__}.{name}"
            if getattr(sys.modules.get(path), "__name__", None) == path:
                self.scope.imports.add(f"import {path}")
                self._need_submodules(sys.modules[path], attributes)

    def _fix_defaults(self) -> None:
        """A default was computed when the function was defined, as in `lambda x, n=n:`."""

        def fixed(default: ast.expr, name: str, value: Any) -> ast.expr:
            if isinstance(default, ast.Constant) and default.value is value:
                return default
            return ast.parse(str(self.scope.input(value, name)), mode="eval").body

        args, values = self.node.args, self.function.__defaults__ or ()
        positional = [*args.posonlyargs, *args.args][::-1]
        triples = zip(args.defaults[::-1], positional, values[::-1], strict=False)
        args.defaults = [fixed(default, arg.arg, value) for default, arg, value in triples][::-1]
        keywords = self.function.__kwdefaults__ or {}
        args.kw_defaults = [
            default and fixed(default, arg.arg, keywords[arg.arg])
            for arg, default in zip(args.kwonlyargs, args.kw_defaults, strict=True)
        ]

    def _need_annotations(self) -> None:
        """Keep the annotations that need only imports and classes, and drop the others."""
        for node, attribute in _annotations(self.node):
            names = {name: self.known.get(name) for name in _names(getattr(node, attribute))}
            # A class that is still being written, as for its own method, has no name yet.
            ready = {*self.scope.definitions}
            if not all(
                (self.scope.home(value) or inspect.ismodule(value) or name in ready)
                and self.scope.bind(name, value) == name
                for name, value in names.items()
            ):
                setattr(node, attribute, None)

    def written(self, margin: str = "", name: str | None = None) -> str:
        if isinstance(self.node, ast.Lambda):
            text = text_of(self.node, self.text)
            return text if name is None else f"{margin}{name} = {text}"
        self.node.name = name or self.node.name
        return text_of(self.node, self.text, margin)


def lambda_code(function: FunctionType, scope: Scope) -> str:
    needs = Needs(scope)
    text = Source(function, needs).written()
    if not needs.private:
        return text
    return f"(lambda {', '.join(needs.private)}: {text})({', '.join(needs.private.values())})"


def decorated_function(value: Any) -> FunctionType | None:
    """The function that `value` is, once its decorators have been applied, as by `@cache`."""
    if not callable(value) or "__wrapped__" not in getattr(value, "__dict__", ()):
        return None
    function = inspect.unwrap(value)
    found = definitions.find(function.__code__) if isinstance(function, FunctionType) else None
    decorators = getattr(found and found[0], "decorator_list", None)
    if not decorators:
        return None
    known = {*vars(sys.modules["builtins"]), *function.__globals__}
    rewrapped = function.__globals__.get(function.__name__, value) is not value
    return function if not rewrapped and known.issuperset(_names(*decorators)) else None


def function_code(name: str, value: Any, scope: Scope) -> str:
    needs, inner = Needs(scope), decorated_function(value)
    source = Source(inner or value, needs, decorated=inner is not None)
    return needs.enclosed(name, lambda margin: source.written(margin, name))
