//! Checks that the source files of a crate do not import each other in a cycle.
//!
//! A private `use` or a qualified path is an edge to the file that defines the item, found by following
//! re-exports. `mod` declarations and `pub use` are not edges, so a parent may re-export its children.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::{
    ItemUse, UseTree, Visibility,
    visit::{self, Visit},
};

use crate::source_files::{ModulePath, Modules, format_module, load_crates, parse_modules};

/// Stops the resolution of re-exports that refer to each other.
const MAX_REEXPORT_DEPTH: usize = 10;

/// The paths that one file mentions, as written.
#[derive(Default)]
struct Imports {
    references: Vec<Vec<String>>,
    /// The path of each name that a `use` declaration binds.
    bindings: BTreeMap<String, Vec<String>>,
}

impl Imports {
    fn add_use_tree(&mut self, tree: &UseTree, mut path: Vec<String>, is_reexport: bool) {
        let (leaf, alias) = match tree {
            UseTree::Path(tree) => {
                path.push(tree.ident.to_string());
                return self.add_use_tree(&tree.tree, path, is_reexport);
            }
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|tree| self.add_use_tree(tree, path.clone(), is_reexport));
            }
            UseTree::Name(tree) => (tree.ident.to_string(), None),
            UseTree::Rename(tree) => (tree.ident.to_string(), Some(tree.rename.to_string())),
            UseTree::Glob(_) => ("*".into(), None),
        };
        if leaf != "self" {
            path.push(leaf);
        }
        self.bindings.insert(alias.unwrap_or_else(|| path.last().unwrap().clone()), path.clone());
        if !is_reexport {
            self.references.push(path);
        }
    }

    fn add_qualified_path(&mut self, path: Vec<String>) {
        if path.len() > 1 {
            self.references.push(path);
        }
    }
}

impl Visit<'_> for Imports {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_use_tree(&item.tree, Vec::new(), !matches!(item.vis, Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_qualified_path(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// Finds the paths in macro arguments, which `syn` leaves unparsed.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let (mut path, mut follows_separator) = (Vec::new(), false);
        for token in tokens.clone() {
            match token {
                TokenTree::Punct(colon) if colon.as_char() == ':' => {
                    follows_separator |= colon.spacing() == Spacing::Joint;
                    continue;
                }
                TokenTree::Ident(name) if follows_separator => path.push(name.to_string()),
                token => {
                    self.add_qualified_path(std::mem::take(&mut path));
                    match token {
                        TokenTree::Ident(name) => path.push(name.to_string()),
                        TokenTree::Group(group) => self.visit_token_stream(&group.stream()),
                        _ => {}
                    }
                }
            }
            follows_separator = false;
        }
        self.add_qualified_path(path);
    }
}

/// Returns the module that defines `path` as written in `origin`, or `None` for an item of another crate.
fn resolve_path(
    imports: &BTreeMap<ModulePath, Imports>,
    origin: &ModulePath,
    path: &[String],
    depth: usize,
) -> Option<ModulePath> {
    let mut module = origin.clone();
    for (index, segment) in path.iter().enumerate() {
        let child = [module.as_slice(), std::slice::from_ref(segment)].concat();
        match segment.as_str() {
            "crate" => module.clear(),
            "self" => {}
            "super" => _ = module.pop(),
            _ if imports.contains_key(&child) => module = child,
            _ if index == 0 => return None,
            _ => match imports.get(&module)?.bindings.get(segment) {
                Some(target) if depth < MAX_REEXPORT_DEPTH => {
                    return resolve_path(imports, &module, &[target, &path[index + 1..]].concat(), depth + 1);
                }
                _ => break,
            },
        }
    }
    Some(module)
}

type Graph = BTreeMap<ModulePath, BTreeSet<ModulePath>>;

fn build_graph(modules: &Modules) -> Graph {
    let imports = BTreeMap::from_iter(modules.iter().map(|(module, file)| {
        let mut imports = Imports::default();
        imports.visit_file(file);
        (module.clone(), imports)
    }));
    let edges = imports.iter().map(|(module, Imports { references, .. })| {
        let targets = references.iter().filter_map(|path| resolve_path(&imports, module, path, 0));
        (module.clone(), targets.filter(|target| target != module).collect())
    });
    edges.collect()
}

fn is_reachable(graph: &Graph, source: &ModulePath, target: &ModulePath) -> bool {
    let (mut visited, mut pending) = (BTreeSet::new(), vec![source]);
    while let Some(module) = pending.pop() {
        pending.extend(graph.get(module).into_iter().flatten().filter(|&next| visited.insert(next)));
    }
    visited.contains(target)
}

/// Returns each import that is part of a cycle, as `importer -> imported`.
fn find_cyclic_imports(modules: &Modules) -> Vec<String> {
    let graph = build_graph(modules);
    let edges = graph.iter().flat_map(|(source, targets)| targets.iter().map(move |target| (source, target)));
    let cyclic_edges = edges.filter(|(source, target)| is_reachable(&graph, target, source));
    cyclic_edges
        .map(|(source, target)| format!("{} -> {}", format_module(source), format_module(target)))
        .collect()
}

#[test]
fn no_crate_has_an_import_cycle() {
    let mut cyclic_imports = Vec::new();
    for (name, modules) in load_crates() {
        cyclic_imports.extend(find_cyclic_imports(&modules).iter().map(|edge| format!("{name}: {edge}")));
    }
    assert!(
        cyclic_imports.is_empty(),
        "these imports form cycles; move the shared items to a leaf module:\n{}",
        cyclic_imports.join("\n")
    );
}

#[test]
fn cycle_is_found_through_reexports_qualified_paths_and_macros() {
    let modules = parse_modules([
        ("lib.rs", "mod a; mod b; mod leaf; pub use b::{B as Renamed};"),
        ("a.rs", "use crate::{Renamed, leaf::{self, Leaf}};"),
        ("b/mod.rs", "mod c; pub struct B(c::C);"),
        ("b/c.rs", "fn log() { println!(\"{}\", super::super::a::NAME); }"),
        ("leaf.rs", "pub struct Leaf;"),
    ]);
    assert_eq!(find_cyclic_imports(&modules), ["a -> b", "b -> b::c", "b::c -> a"]);
}

#[test]
fn reexports_and_test_modules_are_not_edges() {
    let modules = parse_modules([
        ("lib.rs", "mod a; mod b; pub use a::A; pub struct Root;"),
        ("a.rs", "use crate::{Root, b::B};"),
        ("b.rs", "#[cfg(test)] mod tests { use crate::A; }"),
    ]);
    assert!(find_cyclic_imports(&modules).is_empty());
}
