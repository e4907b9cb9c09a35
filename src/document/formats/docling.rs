//! The JSON that docling writes, for scans and hard layouts.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, ensure};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::blocks::{self, Block, CODE, PARAGRAPH, ROW, Role};
use super::grid::{Cell, Grid};
use super::{Format, decode_text, section_numbers};
use crate::Result;
use crate::document::Document;
use crate::support::{files, limits};

/// A `DoclingDocument` as JSON.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Docling {}

impl Format for Docling {
    fn endings(&self) -> &[&str] {
        &[".json"]
    }

    fn claims(&self, bytes: &[u8]) -> bool {
        let mark = regex::regex!(r#""schema_name"\s*:\s*"DoclingDocument""#);
        decode_text(bytes).is_ok_and(|text| mark.is_match(&text))
    }

    fn parse(&self, bytes: &[u8], id: &str) -> Result<Document> {
        let text = decode_text(bytes)?;
        limits::check_json(&text)?;
        let file: Value = files::parse_json(&text)?;
        ensure!(file["body"].is_object(), "not docling's JSON, as it has no `body`");
        let (seen, title, blocks, grid) = Default::default();
        let mut reader = Reader { file: &file, seen, title, blocks, grid };
        reader.item(&file["body"], 0, 0)?;
        section_numbers::rank_flat_headings(&mut reader.blocks);
        blocks::assemble(id, reader.title, &reader.blocks)
    }
}

struct Reader<'a> {
    file: &'a Value,
    /// A caption is both a child and a caption, and a damaged file may have a cycle.
    seen: HashSet<&'a str>,
    title: Option<String>,
    blocks: Vec<Block>,
    grid: Grid,
}

impl<'a> Reader<'a> {
    /// The items that `item` refers to under `key`, and that have not been read.
    fn unread(&mut self, item: &'a Value, key: &str) -> Result<Vec<&'a Value>> {
        let references = item[key].as_array().into_iter().flatten();
        let paths = references.filter_map(|it| it["$ref"].as_str().or(it["cref"].as_str()));
        let file = self.file;
        let resolve = |path: &str| {
            let found = file.pointer(path.trim_start_matches('#'));
            found.with_context(|| format!("`{path}` refers to no item"))
        };
        paths.filter(|path| self.seen.insert(path)).map(resolve).collect()
    }

    /// `lists` is the number of lists around the item.
    fn item(&mut self, item: &'a Value, depth: usize, lists: usize) -> Result<()> {
        limits::NESTING.check(depth)?;
        let label = item["label"].as_str().unwrap_or_default();
        let is_furniture = item["content_layer"].as_str().is_some_and(|layer| layer != "body");
        if is_furniture || ["page_header", "page_footer"].contains(&label) {
            return Ok(());
        }
        let page = page_of(item);
        let mut inner = self.unread(item, "captions")?;
        // A picture's other children are scraps of its labels, and a table's repeat its cells.
        if !["picture", "chart", "table", "document_index"].contains(&label) {
            inner.extend(self.unread(item, "children")?);
        }
        let mut text = text_of(item).to_owned();
        // Text in several styles is a group of runs, which may be all that its parent holds.
        if label == "inline" {
            let page = inner.iter().find_map(|run| page_of(run));
            let text = inner.into_iter().map(text_of).join(" ");
            match self.blocks.last_mut().filter(|last| last.text.is_empty()) {
                Some(parent) => parent.text = blocks::on_one_line(&text),
                None => self.blocks.push(Block::new(PARAGRAPH, &text, page)),
            }
            return Ok(());
        }
        if item["enumerated"] == true && !text.is_empty() {
            text.insert_str(0, &format!("{} ", item["marker"].as_str().unwrap_or_default()));
        }
        let role = match label {
            "title" | "section_header" => {
                Role::Heading(item["level"].as_u64().unwrap_or(1) as usize)
            }
            "list_item" => Role::Item(lists),
            "code" => CODE,
            _ => PARAGRAPH,
        };
        if label == "title" && self.title.is_none() && !text.is_empty() {
            self.title = Some(text);
        } else if item["text"].is_string() {
            self.blocks.push(Block::new(role, &text, page));
        }
        let lists = lists + usize::from(["list", "ordered_list"].contains(&label));
        inner.into_iter().try_for_each(|child| self.item(child, depth + 1, lists))?;
        self.table(item, page)?;
        self.unread(item, "footnotes")?.into_iter().try_for_each(|it| self.item(it, depth + 1, 0))
    }

    fn table(&mut self, item: &Value, page: Option<u32>) -> Result<()> {
        let mut rows = BTreeMap::<_, Vec<_>>::new();
        for cell in item["data"]["table_cells"].as_array().into_iter().flatten() {
            let number = |key: &str, unset| cell[key].as_u64().map_or(unset, |it| it as usize);
            rows.entry(number("start_row_offset_idx", 0)).or_default().push(Cell {
                text: blocks::on_one_line(text_of(cell)),
                start: number("start_col_offset_idx", 0),
                width: number("col_span", 1),
                height: number("row_span", 1).max(1),
            });
        }
        rows.values_mut().for_each(|row| row.sort_by_key(|cell| cell.start));
        let lines = self.grid.lines(rows.into_values())?;
        self.blocks.extend(lines.iter().map(|line| Block::new(ROW, line, page)));
        Ok(())
    }
}

/// A formula that was not recognised has only its original text.
fn text_of(item: &Value) -> &str {
    item["text"].as_str().filter(|it| !it.is_empty()).or(item["orig"].as_str()).unwrap_or_default()
}

fn page_of(item: &Value) -> Option<u32> {
    item["prov"][0]["page_no"].as_u64()?.try_into().ok()
}
