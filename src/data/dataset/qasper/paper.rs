//! A QASPER paper as a tree, built as the structure paper's authors build it.

use serde::Deserialize;

use super::questions::Question;
use crate::Result;
use crate::document::{Document, DocumentBuilder, NodeId, kind};

const LEVEL_SEPARATOR: &str = " ::: ";

#[derive(Deserialize)]
#[serde(expecting = "a QASPER paper")]
pub(super) struct Paper {
    title: String,
    r#abstract: String,
    full_text: Vec<Section>,
    #[serde(default)]
    figures_and_tables: Vec<Figure>,
    pub qas: Vec<Question>,
}

#[derive(Deserialize)]
struct Section {
    section_name: Option<String>,
    paragraphs: Vec<String>,
}

#[derive(Deserialize)]
struct Figure {
    caption: String,
}

impl Paper {
    pub fn document(&self, id: &str) -> Result<Document> {
        let mut builder = DocumentBuilder::new(id, &self.title);
        let root = builder.root();
        let summary = builder.push(root, kind::ABSTRACT, "Abstract");
        builder.push(summary, kind::PARAGRAPH, &self.r#abstract);

        let mut earlier: Vec<(&str, NodeId)> = Vec::new();
        for section in &self.full_text {
            let name = section.section_name.as_deref().unwrap_or_default();
            let mut levels = name.split(LEVEL_SEPARATOR).map(str::trim).collect::<Vec<_>>();
            let heading = levels.pop().unwrap_or_default();
            // If the parent named in the heading has no section of its own, the root is the parent.
            let parent = levels.last().and_then(|wanted| {
                while earlier.pop_if(|(text, _)| text != wanted).is_some() {}
                earlier.last().map(|&(_, node)| node)
            });
            let node = builder.push(parent.unwrap_or(root), kind::TITLE, heading);
            earlier.push((heading, node));
            for paragraph in &section.paragraphs {
                builder.push(node, kind::PARAGRAPH, paragraph);
            }
        }

        let figures = builder.push(root, "figures-and-tables-section", "Figures and Tables");
        for figure in &self.figures_and_tables {
            builder.push(figures, "figure-or-table", &figure.caption);
        }
        builder.finish()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn section_names_give_the_nesting() {
        let names = [
            json!("A"),
            json!("A ::: B"),
            json!("A ::: B ::: C"),
            json!("A ::: D"),
            json!("X ::: Y"),
            json!("A ::: E"),
            json!(null),
        ];
        let sections: Vec<_> =
            names.iter().map(|name| json!({"section_name": name, "paragraphs": []})).collect();
        let paper = json!({"title": "T", "abstract": "S", "full_text": sections, "qas": [], "figures_and_tables": [{"caption": "F"}]});
        let outline = Paper::deserialize(paper).unwrap().document("1").unwrap().outline();
        // The search for the missing X empties the stack, so E no longer finds A.
        let expected = "\
[article-title] T
  [abstract] Abstract
    [p] S
  [title] A
    [title] B
      [title] C
    [title] D
  [title] Y
  [title] E
  [title]
  [figures-and-tables-section] Figures and Tables
    [figure-or-table] F
";
        assert_eq!(outline, expected);
    }
}
