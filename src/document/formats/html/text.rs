//! The text of HTML's elements, with superscripts and subscripts marked.

use scraper::ElementRef;

use super::math;
use super::tree::{Step, Visit, is_block, name, walk};
use crate::document::formats::scripts::Script;
use crate::document::formats::text_buffer::{Gap, TextBuffer};

/// A `sup` or `sub` with more nodes is small print. This also bounds the recursion into nested ones.
const MAX_SCRIPT_NODES: usize = 30;

/// All the text of a heading, a cell or another element on one line.
pub(super) fn line(element: ElementRef) -> String {
    inside(element).replace('\n', " ")
}

fn inside(element: ElementRef) -> String {
    let mut words = TextBuffer::default();
    for child in element.children() {
        walk(child, |step| append(&mut words, step));
    }
    words.take()
}

/// Appends what one step of a walk shows.
pub(super) fn append(words: &mut TextBuffer, step: Step) -> Visit {
    match step {
        Step::Text(text) => words.append_rendered(text),
        Step::Open(element) if name(element) == "math" => {
            let formula = math::linear(element);
            let is_apart = element.attr("display") == Some("block");
            words.append_rendered(&if is_apart { format!(" {formula} ") } else { formula });
            return Visit::Skip;
        }
        Step::Open(element) if is_script(element) => {
            let script = Script { is_raised: name(element) == "sup", text: inside(element) };
            words.append_script(script, &element.text().collect::<String>(), is_numerator(element));
            return Visit::Skip;
        }
        Step::Open(element) | Step::Close(element) => match name(element) {
            "li" if matches!(step, Step::Close(_)) => words.separate(Gap::Item),
            "br" => words.separate(Gap::Line),
            "sup" | "sub" => words.separate(Gap::Space),
            _ if is_block(element) => words.separate(Gap::Line),
            _ => {}
        },
    }
    Visit::Enter
}

fn is_script(element: ElementRef) -> bool {
    matches!(name(element), "sup" | "sub")
        && element.descendants().nth(MAX_SCRIPT_NODES).is_none()
        && !element.descendent_elements().any(is_block)
}

/// Whether the script is the 1 of `<sup>1</sup>/<sub>2</sub>`.
fn is_numerator(script: ElementRef) -> bool {
    let mut after = script.next_siblings();
    let slash = after.next().and_then(|node| node.value().as_text());
    name(script) == "sup"
        && slash.is_some_and(|slash| matches!(&**slash, "/" | "⁄"))
        && after.next().and_then(ElementRef::wrap).is_some_and(|below| name(below) == "sub")
}
