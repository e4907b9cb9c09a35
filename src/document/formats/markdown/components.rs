//! MDX components. Their tags are removed, and the labels that they show become paragraphs.

use std::collections::VecDeque;

use itertools::Itertools;
use regex::regex;

use super::attributes::{self, escaped};
use super::prose::ends_line;
use super::tag::Tag;

#[derive(Default)]
pub(super) struct Components<'a> {
    /// The indentation and the caption of each component that is open.
    open: Vec<(Option<&'a str>, Option<&'a str>)>,
    /// The labels that `<Tabs>` lists for the tabs that are still to come.
    tab_labels: VecDeque<&'a str>,
}

impl<'a> Components<'a> {
    /// The Markdown that takes a tag's place. Tags must come in reading order.
    pub fn replace(&mut self, text: &str, tag: &Tag<'a>) -> String {
        let caption = attributes::value(tag.attributes, "caption");
        let (labels, indentation) = if tag.is_end {
            let (indentation, caption) = self.open.pop().unwrap_or_default();
            (Vec::from_iter(caption), tag.indentation.or(indentation))
        } else if tag.is_self_closing {
            (self.labels(tag).into_iter().chain(caption).collect(), tag.indentation)
        } else {
            self.open.push((tag.indentation, caption));
            (self.labels(tag), tag.indentation)
        };
        match indentation {
            Some(indentation) if !labels.is_empty() || ends_line(text, tag.range.end) => {
                let paragraph = |label| format!("<p>{}</p>\n\n{indentation}", escaped(label));
                format!("\n\n{indentation}{}", labels.into_iter().map(paragraph).join(""))
            }
            _ => labels.into_iter().map(|label| format!(" {} ", escaped(label))).join(""),
        }
    }

    fn labels(&mut self, tag: &Tag<'a>) -> Vec<&'a str> {
        let named = |key| attributes::value(tag.attributes, key);
        let mut labels = attributes::labels(tag.attributes);
        if tag.element == "tabs" {
            self.tab_labels = listed_labels(tag.attributes);
        } else if tag.is("tab tabitem tabs.tab") {
            let listed = self.tab_labels.pop_front();
            if labels.is_empty() {
                labels.extend(listed.or_else(|| named("name")).or_else(|| named("value")));
            }
        } else if tag.element.ends_with("field") {
            // The parameters of an API reference.
            labels.extend(["name", "path", "query", "body", "type"].into_iter().filter_map(named));
        }
        labels
    }
}

/// The tab labels in `items={['A', 'B']}` or `values={[{label: 'A', value: 'a'}]}`.
fn listed_labels(attributes: &str) -> VecDeque<&str> {
    let label = regex!(r#"(?:\blabel:|[\[,])\s*(?:"([^"]*)"|'([^']*)')"#);
    label.captures_iter(attributes).map(|found| found.extract::<1>().1[0]).collect()
}
