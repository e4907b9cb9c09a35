//! The text of one paragraph, and what is anchored in it.

use roxmltree::Node;

use super::styles::{Styles, switch, value};
use crate::document::formats::scripts::Script;
use crate::document::formats::xml::{attribute, is_among, name};

/// Deleted and moved-away text, properties, field codes, ruby readings, and the second copy of a
/// text box.
const UNREAD: &str = "del moveFrom pPr rPr instrText delInstrText rt Fallback";

#[derive(Default)]
pub(super) struct Runs<'a> {
    pub text: String,
    /// Whether some letter is not bold.
    pub has_regular: bool,
    /// The smallest stated size of any letter, in half points.
    pub size: Option<u32>,
    pub text_boxes: Vec<Node<'a, 'a>>,
    /// The kind and id of each footnote and endnote, with the place of its mark in `text`.
    pub notes: Vec<(&'a str, &'a str, usize)>,
}

impl<'a> Runs<'a> {
    /// Appends the content of `element`, which is `paragraph` or lies in it.
    pub fn read(&mut self, element: Node<'a, 'a>, paragraph: Node<'a, 'a>, styles: &Styles<'a>) {
        for part in element.children().filter(|&it| !is_among(name(it), UNREAD)) {
            match name(part) {
                "t" => self.text += part.text().unwrap_or_default(),
                "tab" | "ptab" => self.text.push('\t'),
                "br" | "cr" => self.text.push('\n'),
                "noBreakHyphen" => self.text.push('-'),
                "txbxContent" => self.text_boxes.push(part),
                own @ ("footnoteReference" | "endnoteReference") => {
                    let (kind, id) = (own.trim_end_matches("Reference"), attribute(part, "id"));
                    self.notes.extend(id.map(|id| (kind, id, self.text.len())));
                }
                "r" => self.run(part, paragraph, styles),
                // The parts of a formula would otherwise run together, as 1/2 into 12.
                own @ ("den" | "sup" | "sub") => {
                    self.text.push(match own {
                        "den" => '/',
                        "sup" => '^',
                        _ => '_',
                    });
                    self.read(part, paragraph, styles);
                }
                _ => self.read(part, paragraph, styles),
            }
        }
    }

    fn run(&mut self, run: Node<'a, 'a>, paragraph: Node<'a, 'a>, styles: &Styles<'a>) {
        let chain = || styles.chain(run).chain(styles.chain(paragraph).skip(1));
        let is_on = |key| chain().find_map(|it| switch(it, &["rPr", key])) == Some(true);
        let setting = |key| chain().find_map(|it| value(it, &["rPr", key]));
        if is_on("vanish") || is_on("strike") || is_on("dstrike") {
            return;
        }
        let (start, notes) = (self.text.len(), self.notes.len());
        self.read(run, paragraph, styles);
        if !self.text[start..].contains(char::is_alphanumeric) {
            return;
        }
        if let Some(shift @ ("superscript" | "subscript")) = setting("vertAlign")
            && self.notes.len() == notes
        {
            let script =
                Script { is_raised: shift == "superscript", text: self.text.split_off(start) };
            self.text += &script.marked(self.text.chars().next_back());
            return;
        }
        self.has_regular |= !is_on("b");
        let size = setting("sz").and_then(|it| it.parse().ok()).unwrap_or(0);
        self.size = Some(self.size.map_or(size, |least| least.min(size)));
    }
}
