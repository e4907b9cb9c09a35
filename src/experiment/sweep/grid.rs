//! The combinations of a sweep's `grid`, as layers of a recipe and as names.

use itertools::Itertools;

use crate::recipe::problem::Problem;
use crate::recipe::sources::{Place, Sources};
use crate::recipe::tree::{Content, Item};
use crate::support::limits::RUNS;
use crate::support::secrets;

/// One value for each key of the grid.
#[derive(Clone, Default)]
pub(super) struct Point {
    /// `,key=value` for each key.
    pub label: String,
    pub overlays: Vec<Item>,
}

/// A key, and where it was written.
type Key<'a> = (&'a str, &'a Place);

/// `value` within a table for each of `keys`, the first outermost.
fn nest(keys: &[Key], value: &Item) -> Item {
    keys.iter().rev().fold(value.clone(), |inner, &(key, place)| {
        let inner = Item { key_place: place.clone(), ..inner };
        Item { content: Content::Table([(key.to_owned(), inner)].into()), ..value.clone() }
    })
}

/// Reads `"optimizer.lr" = …` as `optimizer.lr = …`. No key at the top of a recipe has a dot.
pub(super) fn split_quoted_keys(overrides: &Item) -> Item {
    let mut tree = Item { content: Content::Table([].into()), ..overrides.clone() };
    for (key, value) in overrides.as_table().into_iter().flatten() {
        let keys = key.split('.').map(|part| (part, &value.key_place)).collect_vec();
        tree.merge(nest(&keys, value), true);
    }
    tree
}

/// Every combination of values, the last key varying fastest. An empty grid has one point.
pub(super) fn points(grid: &Item, sources: &Sources, problems: &mut Vec<Problem>) -> Vec<Point> {
    let mut points = vec![Point::default()];
    for (keys, values) in axes(grid, &[], problems) {
        if points.len() * values.as_list().len() > RUNS.most {
            problems.push(too_many_runs(&values.place));
            return Vec::new();
        }
        let extend = |(point, (number, value)): (&Point, (usize, &Item))| {
            let written = label(value, sources);
            // URLs may differ in nothing but their secrets, which no name may hold.
            let shown = match secrets::redact(&written) {
                redacted if redacted == written => redacted,
                redacted => format!("{number}-{redacted}"),
            };
            Point {
                label: format!("{},{}={shown}", point.label, dotted(&keys)),
                overlays: [&point.overlays[..], &[nest(&keys, value)]].concat(),
            }
        };
        points = points.iter().cartesian_product((1..).zip(values.as_list())).map(extend).collect();
    }
    points
}

pub(super) fn too_many_runs(place: &Place) -> Problem {
    Problem::new(RUNS.refusal(), place, "try fewer values, or divide the sweep")
}

/// The lists under `item`, each with the keys that lead to it.
fn axes<'a>(
    item: &'a Item,
    keys: &[Key<'a>],
    problems: &mut Vec<Problem>,
) -> Vec<(Vec<Key<'a>>, &'a Item)> {
    match &item.content {
        Content::Table(table) => table
            .iter()
            .flat_map(|(key, inner)| {
                axes(inner, &[keys, &[(key, &inner.key_place)]].concat(), problems)
            })
            .collect(),
        Content::Array(values) if !values.is_empty() => vec![(keys.to_vec(), item)],
        // A group, or a sweep that extends another, takes the key out of the grid.
        _ if item.is_false() && item.replaces => Vec::new(),
        _ => {
            problems.push(Problem::new(
                format!("`grid.{}` must be a list of the values to try", dotted(keys)),
                &item.place,
                "write `[first, second]`, or move a key with a single value to `set`",
            ));
            Vec::new()
        }
    }
}

fn dotted(keys: &[Key]) -> String {
    keys.iter().map(|(key, _)| key).join(".")
}

/// A value as it was written, without quotes and spaces.
fn label(item: &Item, sources: &Sources) -> String {
    match (&item.content, item.as_str()) {
        (_, Some(text)) => text.to_owned(),
        (Content::Scalar(_), _) => {
            sources.get(item.place.source).text[item.place.span.clone()].to_owned()
        }
        (Content::Array(items), _) => {
            format!("[{}]", items.iter().map(|item| label(item, sources)).join(","))
        }
        (Content::Table(table), _) => {
            let entry = |(key, item)| format!("{key}={}", label(item, sources));
            format!("{{{}}}", table.iter().map(entry).join(","))
        }
    }
}
