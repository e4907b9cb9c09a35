//! The groups of a sweep file, as trees that keep their source positions.

use itertools::Itertools;

use super::grid;
use crate::recipe::tree::{Content, Item, Table};

/// The tables whose keys are a recipe's, and are checked as part of each.
const OVERRIDES: [&str; 2] = ["set", "grid"];

/// The strings listed under `key`. Schema validation has already reported any other value.
pub(super) fn entries<'a>(group: &'a Item, key: &str) -> Vec<(&'a str, &'a Item)> {
    let items = group.get(key).into_iter().flat_map(Item::as_list);
    items.filter_map(|item| Some((item.as_str()?, item))).collect()
}

/// Each group laid over the top of the file. Without any, the top is the one group.
pub(super) fn groups(tree: &Item) -> Vec<Item> {
    let tidy = |group: &Item| edit_tables(group, &OVERRIDES, &grid::split_quoted_keys);
    let top = tidy(tree);
    let named = tree.get("group").and_then(Item::as_table).into_iter().flat_map(Table::values);
    let groups = named
        .filter(|group| group.as_table().is_some())
        .map(|group| {
            let mut merged = Item { key_place: group.key_place.clone(), ..top.clone() };
            merged.merge(tidy(group), true);
            merged
        })
        .collect_vec();
    if groups.is_empty() { vec![top] } else { groups }
}

/// The file with each `set` and `grid` emptied, for schema validation.
pub(super) fn without_overrides(tree: &Item) -> Item {
    let empty = |table: &Item| Item { content: Content::Table(Table::new()), ..table.clone() };
    let strip = |group: &Item| edit_tables(group, &OVERRIDES, &empty);
    edit_tables(&strip(tree), &["group"], &|groups| {
        let names = groups.as_table().into_iter().flat_map(Table::keys).map(String::as_str);
        edit_tables(groups, &names.collect_vec(), &strip)
    })
}

/// A copy of `item` in which `edit` has replaced the tables under `keys`.
fn edit_tables(item: &Item, keys: &[&str], edit: &dyn Fn(&Item) -> Item) -> Item {
    let mut item = item.clone();
    if let Content::Table(table) = &mut item.content {
        for (key, inner) in table {
            if keys.contains(&key.as_str()) && inner.as_table().is_some() {
                *inner = edit(inner);
            }
        }
    }
    item
}
