"""Checks the imports of the workspace's Rust files. Run it from the repository root.

No files may import each other, directly or by way of others, and the library's imports must point down the table of
layers in docs/architecture.md. An import counts for the file that defines the name, however it was re-exported.
Re-exports themselves, and code that only tests compile, do not count.
"""

import re
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import networkx
import tree_sitter_rust
from tree_sitter import Language, Node, Parser

ARCHITECTURE = Path("docs/architecture.md")
LIBRARY = Path("src")
# These layers are independent, whatever their order in the table.
STRANGERS = {"comm", "storage", "buffer"}

PARSER = Parser(Language(tree_sitter_rust.language()))
COMMENTS = {"line_comment", "block_comment"}

RustPath = tuple[str, ...]


@dataclass
class Module:
    file: Path
    parent: "Module | None"
    children: dict[str, "Module"] = field(default_factory=dict)
    # What each name of a `use` stands for.
    aliases: dict[str, RustPath] = field(default_factory=dict)
    # Every path that the code spells out, those of private imports included.
    paths: set[RustPath] = field(default_factory=set)

    def root(self) -> "Module":
        return self.parent.root() if self.parent else self

    def with_descendants(self) -> Iterator["Module"]:
        yield self
        for child in self.children.values():
            yield from child.with_descendants()


def text_of(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""


def imports_of(node: Node | None, prefix: RustPath = ()) -> Iterator[tuple[str, RustPath]]:
    """Flattens the argument of a `use` into the names that it brings in, each with its path."""
    if node is None or node.type in COMMENTS:
        return
    if node.type == "use_list":
        for child in node.named_children:
            yield from imports_of(child, prefix)
    elif node.type == "scoped_use_list":
        yield from imports_of(node.child_by_field_name("list"), prefix + split(node.child_by_field_name("path")))
    elif node.type == "use_as_clause":
        yield text_of(node.child_by_field_name("alias")), prefix + split(node.child_by_field_name("path"))
    else:
        path = prefix if node.type == "self" else prefix + split(node)
        yield path[-1], path


def split(path: Node | None) -> RustPath:
    return tuple(text_of(path).split("::"))


def read_module(file: Path, parent: Module | None) -> Module:
    module = Module(file, parent)
    directory = file.parent if file.stem in ("lib", "main", "mod") else file.with_suffix("")
    read_items(PARSER.parse(file.read_bytes()).root_node, module, directory)
    return module


def read_items(node: Node, module: Module, directory: Path) -> None:
    """Adds all that lies below `node` to `module`, whose child modules have their files in `directory`."""
    attributes = ""
    for child in node.named_children:
        if child.type == "attribute_item":
            attributes += text_of(child)
        elif child.type not in COMMENTS:
            is_for_tests = re.search(r"#\[cfg\((all\()?(doc)?test\b", attributes)
            if child.type == "mod_item" and not is_for_tests:
                read_child_module(child, attributes, module, directory)
            elif not is_for_tests:
                read_item(child, module, directory)
            attributes = ""


def read_item(node: Node, module: Module, directory: Path) -> None:
    if node.type == "use_declaration":
        for name, path in imports_of(node.child_by_field_name("argument")):
            module.aliases[name] = path
            if node.children[0].type != "visibility_modifier":
                module.paths.add(path)
    elif node.type in ("scoped_identifier", "scoped_type_identifier", "type_identifier"):
        module.paths.add(split(node))
    elif node.type == "token_tree":
        # The arguments of a macro are not parsed, so its paths are found as text, outside comments.
        code = re.sub(r"//.*", "", text_of(node))
        module.paths.update(tuple(path.split("::")) for path in re.findall(r"\w+(?:::\w+)+(?![\w!])", code))
    elif node.type != "visibility_modifier":
        read_items(node, module, directory)


def read_child_module(node: Node, attributes: str, module: Module, directory: Path) -> None:
    name = text_of(node.child_by_field_name("name"))
    if body := node.child_by_field_name("body"):
        module.children[name] = Module(module.file, module)
        read_items(body, module.children[name], directory / name)
    elif paths := re.findall(r'path = "(.*?)"', attributes):
        # Each platform has its own file. Imports lead to the first, and the others' own imports are checked too.
        for number, path in enumerate(paths):
            module.children[f"{name} {number}" if number else name] = read_module(module.file.parent / path, module)
    else:
        flat_file = directory / f"{name}.rs"
        module.children[name] = read_module(flat_file if flat_file.exists() else directory / name / "mod.rs", module)


def resolve(module: Module, path: RustPath) -> tuple[Module, bool] | None:
    """The module that `path` leads to, and whether it names an item there. `None` if it leads out of the crate."""
    for position, name in enumerate(path):
        if name == "crate":
            module = module.root()
        elif name == "super":
            module = module.parent or module
        elif name in module.children:
            module = module.children[name]
        elif name in module.aliases:
            alias = module.aliases[name]
            return None if alias[0] == name else resolve(module, alias + path[position + 1 :])
        elif name != "self":
            return (module, True) if position > 0 else None
    return module, False


def import_graph(crate_root: Path) -> "networkx.DiGraph[Path]":
    """An edge leads from a file to each file that it imports from, and has the `names` that it takes."""
    graph: networkx.DiGraph[Path] = networkx.DiGraph()
    for module in read_module(crate_root, None).with_descendants():
        graph.add_node(module.file)
        for path in module.paths:
            target, is_item = resolve(module, path) or (module, False)
            if is_item and target.file != module.file:
                graph.add_edge(module.file, target.file)
                graph.edges[module.file, target.file].setdefault("names", set()).add("::".join(path))
    return graph


def describe(graph: "networkx.DiGraph[Path]", importer: Path, imported: Path) -> str:
    name = min(graph.edges[importer, imported]["names"])
    return f"{importer} takes `{name}` from {imported}"


def cycles(graph: "networkx.DiGraph[Path]") -> Iterator[str]:
    for files in networkx.strongly_connected_components(graph):
        if len(files) > 1:
            lines = [describe(graph, importer, imported) for importer, imported in sorted(graph.subgraph(files).edges)]
            yield "\n  ".join(["these files import each other:", *lines])


def layer_depths() -> dict[str, int]:
    """The row of each of the library's modules in the table of layers."""
    table = ARCHITECTURE.read_text().partition("## Layers")[2].partition("\n## ")[0]
    first_cells = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
    return {
        name: depth
        for depth, cell in enumerate(first_cells)
        for name in re.findall(r"`(?:src/)?(\w+)(?:/|\.rs)`", cell)
    }


def layer_of(file: Path) -> str:
    return file.relative_to(LIBRARY).parts[0].removesuffix(".rs")


def layer_faults(graph: "networkx.DiGraph[Path]") -> Iterator[str]:
    depths = {"lib": -1} | layer_depths()
    if unlisted := sorted({layer_of(file) for file in graph} - depths.keys()):
        yield f"the table of layers in {ARCHITECTURE} lacks {', '.join(unlisted)}"
    for importer, imported in sorted(graph.edges):
        own, other = layer_of(importer), layer_of(imported)
        if own in depths and other in depths and depths[other] < depths[own]:
            yield f"an import points up the layers: {describe(graph, importer, imported)}"
        elif own != other and {own, other} <= STRANGERS:
            yield f"{own} and {other} must not know each other: {describe(graph, importer, imported)}"


def main() -> int:
    members = tomllib.loads(Path("Cargo.toml").read_text())["workspace"]["members"]
    roots = [Path(member, "src", name) for member in members for name in ("lib.rs", "main.rs")]
    graphs = {root: import_graph(root) for root in roots if root.exists()}
    faults = [fault for graph in graphs.values() for fault in cycles(graph)]
    faults += layer_faults(graphs[LIBRARY / "lib.rs"])
    for fault in faults:
        print(fault, file=sys.stderr)
    print(f"{sum(map(len, graphs.values()))} files, {len(faults)} faults")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
