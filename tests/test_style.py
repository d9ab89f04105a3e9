"""One thing a line: the rules that ruff has no check for."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "ensemblekit"
MODULES = sorted(PACKAGE.rglob("*.py"))


def is_condition(node):
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.Not)
    if isinstance(node, ast.Call):
        return getattr(node.func, "id", None) == "bool"
    return isinstance(node, ast.Compare | ast.BoolOp)


def fault_of(node):
    match node:
        case ast.NamedExpr():
            return "walrus operator"
        case ast.Assign(targets=[ast.Tuple()], value=ast.Tuple()):
            return "several assignments on one line"
        case ast.IfExp() if sum(isinstance(inner, ast.IfExp) for inner in ast.walk(node)) > 1:
            return "nested conditional expression"
        case ast.BinOp(ast.List() | ast.JoinedStr() | ast.Constant(str()), ast.Mult(), right) if is_condition(right):
            return "multiplication in place of an if"
        case ast.For(body=[ast.Raise()]):
            return "for loop in place of an if"
    return None


def faults_in(source):
    nodes = ast.walk(ast.parse(source))
    return [f"line {node.lineno}: {fault_of(node)}" for node in nodes if fault_of(node)]


@pytest.mark.parametrize("path", MODULES, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_each_line_says_one_thing(path):
    assert faults_in(path.read_text("utf-8")) == []


@pytest.mark.parametrize(
    "source",
    ["(a := 1)", "a, b = 1, 2", "1 if a else 2 if b else 3", "'s' * (n > 1)", "for a in b:\n    raise a"],
)
def test_each_fault_is_found(source):
    assert len(faults_in(source)) == 1
