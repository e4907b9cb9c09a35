//! The library's source as syntax trees, without its tests.

use std::fs;
use std::path::Path;

use syn::ext::IdentExt;
use syn::{Attribute, Item, UseTree};

use crate::sandbox::project;

/// A file, or a module within one.
pub struct Module {
    /// From the crate's root.
    pub path: Vec<String>,
    pub items: Vec<Item>,
}

/// The root first.
pub fn modules() -> Vec<Module> {
    let mut all = Vec::new();
    let items = parse(&project("src/lib.rs"));
    add(Module { path: Vec::new(), items }, &mut all);
    all
}

fn add(mut module: Module, all: &mut Vec<Module>) {
    let mut children = Vec::new();
    for item in module.items.extract_if(.., |item| matches!(item, Item::Mod(_))) {
        let Item::Mod(child) = item else { continue };
        if child.attrs.iter().any(is_for_tests) {
            continue;
        }
        let path = [&module.path[..], &[child.ident.unraw().to_string()]].concat();
        let folder = project("src").join(path.join("/"));
        let items = match child.content {
            Some((_, items)) => items,
            None if folder.join("mod.rs").exists() => parse(&folder.join("mod.rs")),
            None => parse(&folder.with_extension("rs")),
        };
        children.push(Module { path, items });
    }
    all.push(module);
    children.into_iter().for_each(|child| add(child, all));
}

fn parse(file: &Path) -> Vec<Item> {
    syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap().items
}

fn is_for_tests(attribute: &Attribute) -> bool {
    attribute.path().is_ident("cfg")
        && attribute.parse_args::<syn::Ident>().is_ok_and(|word| word == "test")
}

/// The whole path of everything that a `use` brings in, and the name that it gets.
pub fn imports(tree: &UseTree) -> Vec<(Vec<String>, String)> {
    match tree {
        UseTree::Path(step) => {
            let mut below = imports(&step.tree);
            below.iter_mut().for_each(|(path, _)| path.insert(0, step.ident.to_string()));
            below
        }
        UseTree::Name(name) => vec![(vec![name.ident.to_string()], name.ident.to_string())],
        UseTree::Rename(name) => vec![(vec![name.ident.to_string()], name.rename.to_string())],
        UseTree::Glob(_) => vec![(vec!["*".to_owned()], "*".to_owned())],
        UseTree::Group(group) => group.items.iter().flat_map(imports).collect(),
    }
}
