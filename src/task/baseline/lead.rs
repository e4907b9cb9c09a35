use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Baseline, BaselineInput};
use crate::Result;
use crate::data::dataset::Example;
use crate::task::prediction::{Output, OutputKind};

/// Takes the document's first sentences as its summary, without its title and headings.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Lead {
    /// How many sentences to take.
    #[schemars(range(min = 1))]
    sentences: usize,
}

impl Default for Lead {
    fn default() -> Self {
        Self { sentences: 3 }
    }
}

impl Baseline for Lead {
    fn gives(&self, kind: &OutputKind) -> bool {
        *kind == OutputKind::Summary
    }

    fn predict(&self, input: &BaselineInput) -> Result<Vec<Output>> {
        let lead = |Example { document, .. }: &Example| {
            let nodes = document.reading_order()[1..].iter().map(|&id| document.node(id));
            let content = nodes.filter(|it| !it.is_heading() && input.input.type_of(it).is_some());
            let all = content.flat_map(|node| sentences(node.text()));
            Output::Text(all.take(self.sentences).join(" "))
        };
        Ok(input.examples.iter().map(lead).collect())
    }
}

/// A sentence starts with a capital, so "e.g. this" and "Fig. 2" stay whole.
fn sentences(text: &str) -> Vec<&str> {
    let ends = regex::regex!(r#"[.!?]["')\]’”]*(\s+)["'(\[‘“]?\p{Lu}"#).captures_iter(text);
    let starts = ends.filter_map(|found| Some(found.get(1)?.end()));
    let bounds = itertools::chain!([0], starts, [text.len()]).tuple_windows();
    bounds.map(|(start, end)| text[start..end].trim()).filter(|it| !it.is_empty()).collect()
}
