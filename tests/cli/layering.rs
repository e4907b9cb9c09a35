//! Imports point one way: up the table in `docs/architecture.md`, and within each folder.

use std::collections::{BTreeSet, HashMap};
use std::fs;

use itertools::Itertools;
use petgraph::algo::tarjan_scc;
use petgraph::graph::DiGraph;
use regex::Regex;
use syn::visit::{self, Visit};
use syn::{Item, ItemUse};

use crate::sandbox::project;
use crate::source::{self, Module, imports};

/// A graph module picks its parser from the registry that lists the module itself.
const EXCEPTION: [&str; 2] = ["modules", "registry"];

/// The paths that a module imports or spells out.
#[derive(Default)]
struct Paths(Vec<Vec<String>>);

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.0.extend(imports(&item.tree).into_iter().map(|(path, _)| path));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.0.push(path.segments.iter().map(|step| step.ident.to_string()).collect());
        visit::visit_path(self, path);
    }
}

fn paths_in(module: &Module) -> Vec<Vec<String>> {
    let mut paths = Paths::default();
    module.items.iter().for_each(|item| paths.visit_item(item));
    paths.0
}

/// The path of each name that a module imports, and what it means if that is within the module.
fn reexports(modules: &[Module]) -> HashMap<Vec<String>, Vec<String>> {
    let mut found = HashMap::new();
    for module in modules {
        for item in &module.items {
            let Item::Use(item) = item else { continue };
            for (path, name) in imports(&item.tree) {
                let within = |rest: &[String]| [&module.path, rest].concat();
                found.insert(within(&[name]), within(&path));
            }
        }
    }
    found
}

/// Pairs of a top-level module and another, or an outside crate, that it uses.
fn uses(modules: &[Module]) -> BTreeSet<[String; 2]> {
    let homes = reexports(modules);
    let mut pairs = BTreeSet::new();
    for module in modules[1..].iter().filter(|module| module.path != ["plugin"]) {
        for path in paths_in(module) {
            let ups = path.iter().take_while(|step| *step == "super").count();
            let used = match &path[..] {
                [first, ..] if first == "tch" => first,
                [first, second, ..] if first == "crate" => second,
                _ if ups == module.path.len() && ups < path.len() => &path[ups],
                _ => continue,
            };
            let used = homes.get(std::slice::from_ref(used)).map_or(used, |path| &path[0]);
            pairs.insert([module.path[0].clone(), used.clone()]);
        }
    }
    pairs
}

/// The modules in the first column, in order.
fn layers() -> Vec<String> {
    let page = fs::read_to_string(project("docs/architecture.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| In `src/`")).skip(2);
    let cells = rows.map_while(|line| line.split('|').nth(1)).join(" ");
    let name = Regex::new(r"`(\w+)(?:/|\.rs)`").unwrap();
    name.captures_iter(&cells).map(|found| found[1].to_owned()).collect()
}

#[test]
fn each_module_uses_only_those_before_it_and_tensors_start_at_nn() {
    let layers = layers();
    let place = |name: &str| {
        let name = if name == "tch" { "nn" } else { name };
        let found = layers.iter().position(|layer| layer == name);
        found.unwrap_or_else(|| panic!("docs/architecture.md does not list `{name}`"))
    };
    let against = uses(&source::modules());
    let against = against.iter().filter(|[user, used]| place(user) < place(used));
    assert_eq!(against.collect_vec(), [&EXCEPTION]);
}

#[test]
fn the_modules_of_a_folder_do_not_use_each_other_in_a_cycle() {
    let (modules, mut graph) = (source::modules(), DiGraph::<&[String], ()>::new());
    let nodes: HashMap<_, _> =
        modules.iter().map(|module| (&module.path[..], graph.add_node(&module.path))).collect();
    let reexports = reexports(&modules);
    for module in &modules {
        for path in paths_in(module) {
            let used = match path.iter().take_while(|step| *step == "super").count() {
                0 if path[0] == "crate" => path[1..].to_vec(),
                0 => continue,
                ups => [&module.path[..module.path.len() - ups], &path[ups..]].concat(),
            };
            let used = reexports.get(&used).unwrap_or(&used);
            let folder = module.path.iter().zip(used).take_while(|(own, its)| own == its).count();
            let [user, used] =
                [&module.path, used].map(|path| nodes.get(path.get(..=folder)?).copied());
            if let (1.., Some(user), Some(used)) = (folder, user, used) {
                graph.add_edge(user, used, ());
            }
        }
    }
    assert!(graph.edge_count() > 100);
    let cycles = tarjan_scc(&graph).into_iter().filter(|members| members.len() > 1);
    let names = cycles.map(|members| members.iter().map(|&it| graph[it].join("::")).join(", "));
    assert_eq!(names.collect_vec(), [""; 0]);
}
