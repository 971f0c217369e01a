"""A hash of the code that a stage runs, since Snakemake does not notice a change in an imported module.

It covers the syntax trees of the stage's script and of all that it imports from proofshield or from the user's own
code, the data files that those modules name, and the versions of the libraries that decide results. Comments,
docstrings and layout do not count.
"""

import ast
import hashlib
import importlib.metadata
import importlib.util
import re
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from proofshield.errors import ProofshieldError

_DISTRIBUTIONS = {
    "gymnasium": ("gymnasium", "mujoco"),
    "z3": ("z3-solver",),
    **{
        name: (name,)
        for name in ("lark", "llvmlite", "matplotlib", "mujoco", "numpy", "pandas", "scipy", "seaborn", "torch")
    },
}
_LIBRARY_FOLDERS = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
_FILE_NAME = re.compile(r"[\w./-]{1,100}\.\w{1,8}")
_version = cache(importlib.metadata.version)


@dataclass(frozen=True)
class _Module:
    digest: str
    imports: frozenset[str]
    """Dotted names that may be modules."""
    eager_imports: frozenset[str]
    """Those outside any function."""


def digest(*parts: str | bytes) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@cache
def code_hash(script: Path, modules: tuple[str, ...] = ()) -> str:
    """Hash `script`, and `modules` that it loads by name, such as an environment's."""
    own = frozenset({"proofshield", *(name.partition(".")[0] for name in modules)} - _DISTRIBUTIONS.keys())
    start = _read(script, "")
    found = {"": start.digest}
    pending = [(name, True) for name in (*start.imports, *modules)]
    seen = set()
    while pending:
        name, whole = visit = pending.pop()
        if visit in seen:
            continue
        seen.add(visit)
        # Importing a.b runs a, but none of the functions in a.
        if parent := name.rpartition(".")[0]:
            pending.append((parent, False))
        if name in _DISTRIBUTIONS:
            found[name] = repr({distribution: _version(distribution) for distribution in _DISTRIBUTIONS[name]})
        elif path := _source(name, own):
            module = _read(path, name if path.stem == "__init__" else parent)
            found[name] = module.digest
            pending += [(imported, True) for imported in (module.imports if whole else module.eager_imports)]
    return digest(repr(sorted(found.items())))


@cache
def _source(name: str, own: frozenset[str]) -> Path | None:
    """The file of a module, found without importing it. None for a library's, and for a name that is no module."""
    top, *rest = name.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:
        return None
    if spec is None or not (spec.has_location or spec.submodule_search_locations):
        return None
    base = Path(next(iter(spec.submodule_search_locations or [str(spec.origin).removesuffix(".py")])))
    if top not in own and any(base.is_relative_to(folder) for folder in _LIBRARY_FOLDERS):
        return None
    stem = base.joinpath(*rest)
    return next((path for path in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")) if path.is_file()), None)


@cache
def _read(path: Path, package: str) -> _Module:
    try:
        tree = ast.parse(path.read_bytes(), path)
    except SyntaxError as error:
        raise ProofshieldError(f"{path}, line {error.lineno}: {error.msg}") from error
    texts = set()
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [statement for statement in body if not _is_docstring(statement)]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and _FILE_NAME.fullmatch(node.value):
            texts.add(node.value)
    data = [file.read_bytes() for text in sorted(texts) if (file := path.parent / text).is_file() and _is_data(file)]
    imports = list(_imports(tree, package, eager=True))
    return _Module(
        digest(ast.dump(tree), *data),
        frozenset(name for name, _ in imports),
        frozenset(name for name, eager in imports if eager),
    )


def _is_docstring(statement: ast.AST) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _is_data(file: Path) -> bool:
    """Models and configurations have their own, finer triggers."""
    return file.suffix not in (".py", ".kyx") and file.name != "config.yaml"


def _imports(node: ast.AST, package: str, eager: bool) -> Iterator[tuple[str, bool]]:
    if isinstance(node, ast.Import):
        yield from ((alias.name, eager) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        yield from ((name, eager) for name in (base, *(f"{base}.{alias.name}" for alias in node.names)))
    elif not isinstance(node, ast.expr):
        for_types_only = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
        deferred = for_types_only or isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        for child in ast.iter_child_nodes(node):
            yield from _imports(child, package, eager and not deferred)
