//! The numbers of headings and list items, which a Word file leaves to be counted.

use std::collections::{HashMap, HashSet};

use regex::Captures;
use roxmltree::Node;

use super::styles::{Styles, switch, value};
use crate::document::formats::numbering::Numbering;
use crate::document::formats::xml::{attribute, child, children};

const LEVELS: usize = 9;
/// Word's own limit on a level's pattern is smaller. It bounds the text that a paragraph can gain.
const LONGEST_PATTERN: usize = 255;

#[derive(Default)]
pub(super) struct Lists<'a> {
    /// The `num` elements, which paragraphs refer to, and the `abstractNum` that these share.
    instances: HashMap<&'a str, Node<'a, 'a>>,
    definitions: HashMap<&'a str, Node<'a, 'a>>,
    /// The definition that each list style stands for.
    by_style: HashMap<&'a str, &'a str>,
    /// By definition, the last number on each level.
    counters: HashMap<&'a str, [Option<i32>; LEVELS]>,
    begun: HashSet<(&'a str, usize)>,
}

/// A paragraph's place in a list.
pub(super) struct Numbered {
    pub level: usize,
    /// Empty for a bullet.
    pub label: String,
}

impl<'a> Lists<'a> {
    pub fn new(root: Option<Node<'a, 'a>>) -> Self {
        let by_id = |name, key| -> HashMap<_, _> {
            let all = root.into_iter().flat_map(|root| children(root, name));
            all.filter_map(|it| Some((attribute(it, key)?, it))).collect()
        };
        let definitions = by_id("abstractNum", "abstractNumId");
        let linked = |(&id, &it)| Some((value(it, &["styleLink"])?, id));
        let by_style = definitions.iter().filter_map(linked).collect();
        Self { instances: by_id("num", "numId"), definitions, by_style, ..Self::default() }
    }

    /// Counts the paragraph, if it is in a list.
    pub fn count(&mut self, paragraph: Node<'a, 'a>, styles: &Styles<'a>) -> Option<Numbered> {
        let setting =
            |key| styles.chain(paragraph).find_map(|it| value(it, &["pPr", "numPr", key]));
        let id = setting("numId")?;
        let instance = *self.instances.get(id)?;
        let own = value(instance, &["abstractNumId"])?;
        let linked = value(*self.definitions.get(own)?, &["numStyleLink"]);
        let shared = linked.and_then(|style| self.by_style.get(style)).copied().unwrap_or(own);
        let definition = self.definitions[shared];
        let style = value(paragraph, &["pPr", "pStyle"]);
        let of_style = || {
            children(definition, "lvl")
                .find(|&it| style.is_some() && value(it, &["pStyle"]) == style)
        };
        let level = setting("ilvl").or_else(|| attribute(of_style()?, "ilvl"));
        let level = level.and_then(|it| it.parse().ok()).unwrap_or(0_usize).min(LEVELS - 1);

        let at = |parent, name, level: usize| {
            children(parent, name)
                .take(LEVELS)
                .find(|&it| attribute(it, "ilvl") == Some(&level.to_string()))
        };
        let format = |level| {
            at(instance, "lvlOverride", level)
                .and_then(|it| child(it, "lvl"))
                .or(at(definition, "lvl", level))
        };
        let number = |element: Option<Node>, key| value(element?, &[key])?.parse::<i32>().ok();
        let start = |level| number(format(level), "start").unwrap_or(1);
        let restart = number(at(instance, "lvlOverride", level), "startOverride");
        let restart = restart.filter(|_| self.begun.insert((id, level)));
        let counters = self.counters.entry(shared).or_default();
        let next = counters[level].map_or(start(level), |last| last.saturating_add(1));
        counters[level] = Some(restart.unwrap_or(next));
        counters[level + 1..].fill(None);
        // Word counts a level that was skipped.
        (0..level).for_each(|above| counters[above] = counters[above].or(Some(start(above))));

        let own = format(level)?;
        let is_legal = switch(own, &["isLgl"]) == Some(true);
        let fill = |found: &Captures| {
            let level = usize::from(found[1].as_bytes()[0] - b'1');
            let name = format(level).and_then(|it| value(it, &["numFmt"])).filter(|_| !is_legal);
            spelt(counters[level].unwrap_or(start(level)), name.unwrap_or_default())
        };
        let pattern = value(own, &["lvlText"]).filter(|it| it.len() <= LONGEST_PATTERN);
        let pattern = pattern.filter(|_| value(own, &["numFmt"]) != Some("bullet"));
        let label = regex::regex!("%([1-9])").replace_all(pattern.unwrap_or_default(), fill);
        Some(Numbered { level, label: label.trim().to_owned() })
    }
}

fn spelt(number: i32, format: &str) -> String {
    let is_upper = format.starts_with("upper");
    let numbering = match format {
        "none" | "bullet" => Numbering::None,
        "decimalZero" => return format!("{number:02}"),
        "lowerLetter" | "upperLetter" => Numbering::Letters { is_upper },
        "lowerRoman" | "upperRoman" => Numbering::Roman { is_upper },
        _ => Numbering::Decimal,
    };
    numbering.label(number).unwrap_or_default().trim_end_matches('.').to_owned()
}
