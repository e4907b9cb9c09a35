//! The official layout: two tables, lists of articles, and each article as XML and as plain text.

use std::collections::HashMap;
use std::iter::repeat;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::annotations::{self, AnnotatedPrompt, Annotation, Span, article_number};
use super::collector::{Collector, Dropped};
use super::matching::Matcher;
use super::prompt::MatchedAnnotation;
use crate::Result;
use crate::data::dataset::{DataFiles, Split};
use crate::document::formats::jats::{self, Layout};
use crate::document::{Document, NodeId};
use crate::support::error::{Blame, bad_input, require};
use crate::support::files::{filled_lines, read_list, read_text_within};
use crate::support::limits;
use crate::support::progress::Progress;
use crate::support::wording::{count, quoted};

pub(super) const ANNOTATIONS_FILE: &str = "annotations_merged.csv";
const SPLIT_FILES: [&str; 3] = [
    "splits/train_article_ids.txt",
    "splits/validation_article_ids.txt",
    "splits/test_article_ids.txt",
];

pub(super) fn read(
    files: &DataFiles,
    annotations_file: &Path,
    layout: Layout,
    uses_quotations: bool,
    collector: &mut Collector,
) -> Result<()> {
    let folder = Folder { files, annotations_file };
    let splits = read_splits(&folder, collector)?;
    let mut prompts_of: HashMap<u64, Vec<AnnotatedPrompt>> = HashMap::new();
    for prompt in
        annotations::read(&folder.require("prompts_merged.csv")?, annotations_file, collector)?
    {
        if splits.contains_key(&prompt.article) {
            prompts_of.entry(prompt.article).or_default().push(prompt);
        } else {
            collector.drop_prompt(Dropped::NoSplit);
        }
    }
    let wanted = splits
        .iter()
        .filter_map(|(number, &split)| Some((*number, split, prompts_of.get(number)?)))
        .collect_vec();
    collector.data.count("articles_without_prompts", splits.len() - wanted.len());
    let lacks_xml = |number| matches!(folder.find(&xml_file(number)), Ok(None));
    require!(
        wanted.is_empty() || !wanted.iter().all(|&(number, ..)| lacks_xml(number)),
        "{files}: no articles in `xml_files`; the data set's repository has them in `annotations`"
    );

    let quotations =
        if uses_quotations { annotations::quotations(annotations_file)? } else { HashMap::new() };
    let (progress, done) = (Progress::counting("articles", 0, wanted.len()), AtomicU64::new(0));
    let read_article = |&(number, _, prompts): &(u64, Split, &Vec<AnnotatedPrompt>)| {
        progress.update(done.fetch_add(1, Relaxed), "");
        Article::read(&folder, number, layout, prompts, &quotations)
    };
    let articles: Vec<_> = wanted.par_iter().map(read_article).collect();
    for ((_, split, prompts), article) in wanted.into_iter().zip(articles) {
        match article {
            Ok(article) => article.add_examples(split, prompts, collector),
            Err(error) => collector.broken_articles.push(format!("{error:#}")),
        }
    }
    Ok(())
}

fn xml_file(article: u64) -> String {
    format!("xml_files/PMC{article}.nxml")
}

/// The folder that holds the annotations.
struct Folder<'a> {
    files: &'a DataFiles,
    annotations_file: &'a Path,
}

impl Folder<'_> {
    /// Looks at the official path first, since a repository may hold other files of the same name.
    fn find(&self, relative: &str) -> Result<Option<PathBuf>> {
        let official = self.annotations_file.with_file_name(relative);
        if official.is_file() {
            return Ok(Some(official));
        }
        let name = relative.rsplit_once('/').map_or(relative, |(_, name)| name);
        Ok(self.files.find(name)?.map(Path::to_owned))
    }

    fn require(&self, relative: &str) -> Result<PathBuf> {
        let missing = || {
            bad_input!("{}: no such file", self.annotations_file.with_file_name(relative).display())
        };
        self.find(relative)?.ok_or_else(missing)
    }
}

/// The split of each article, in the order of the lists.
fn read_splits(folder: &Folder, collector: &mut Collector) -> Result<IndexMap<u64, Split>> {
    let mut splits = IndexMap::new();
    let mut folder_of_lists = None;
    for (split, list) in Split::ALL.into_iter().zip(SPLIT_FILES) {
        let Some(path) = folder.find(list)? else { continue };
        // A list in another folder than the first is a stray copy.
        if *folder_of_lists.get_or_insert(path.with_file_name("")) != path.with_file_name("") {
            continue;
        }
        let text = read_list(&path, limits::FILE_BYTES)?;
        require!(
            !text.trim().is_empty(),
            "{}: the file is empty; delete it to do without the {split} split",
            path.display()
        );
        let lines = filled_lines(&text);
        for (line, id) in lines.flat_map(|(line, ids)| repeat(line).zip(ids.split_whitespace())) {
            let cause =
                match article_number(id).map(|number| *splits.entry(number).or_insert(split)) {
                    Some(first) if first == split => continue,
                    Some(first) => format!("article {id} is also in the {first} split"),
                    None => format!("`{id}` is not an article's number"),
                };
            collector.broken_row(&format!("{}:{line}", path.display()), cause);
        }
    }
    require!(
        !splits.is_empty(),
        "{}: no article numbers in any of {}",
        folder.files,
        quoted(SPLIT_FILES)
    );
    Ok(splits)
}

struct Article {
    document: Arc<Document>,
    /// The length of the article's text file in code points.
    length: usize,
    /// The nodes that match each distinct span. Annotators often mark the same span.
    matches: HashMap<Range<usize>, Vec<NodeId>>,
    /// Whether the rows' quotations are matched because the text file is empty, as one official file is.
    is_matched_by_quotation: bool,
}

impl Article {
    fn read(
        folder: &Folder,
        number: u64,
        layout: Layout,
        prompts: &[AnnotatedPrompt],
        quotations: &HashMap<String, String>,
    ) -> Result<Self> {
        let read_text = |path: &Path| read_text_within(path, limits::DOCUMENT_BYTES);
        let path = folder.require(&xml_file(number))?;
        let document = jats::parse(&read_text(&path)?, &format!("PMC{number}"), layout)
            .blame(path.display())?;
        let text = read_text(&folder.require(&format!("txt_files/PMC{number}.txt"))?)?;
        // A line end is one character to the offsets, also in a checkout made on Windows.
        let characters = text.replace("\r\n", "\n").chars().collect_vec();

        let matcher = Matcher::new(&document);
        let spans = prompts
            .iter()
            .flat_map(|prompt| prompt.annotations.values())
            .flat_map(|annotation| &annotation.spans);
        let is_matched_by_quotation = text.trim().is_empty() && !quotations.is_empty();
        let matches = spans.unique_by(|span| &span.characters).map(|span| {
            let range = span.characters.clone();
            let evidence = if is_matched_by_quotation && !range.is_empty() {
                quotations.get(&span.place).cloned().unwrap_or_default()
            } else {
                // Official offsets can be a few characters off, so an end may lie past the text's.
                characters.iter().skip(range.start).take(range.len()).collect::<String>()
            };
            (range, matcher.nodes_holding(&evidence))
        });
        Ok(Self {
            matches: matches.collect(),
            length: characters.len(),
            is_matched_by_quotation,
            document: Arc::new(document),
        })
    }

    fn add_examples(&self, split: Split, prompts: &[AnnotatedPrompt], collector: &mut Collector) {
        collector.data.count("articles", 1);
        if self.is_matched_by_quotation {
            collector.data.count("articles_with_empty_text_file", 1);
            let id = self.document.id();
            collector.data.notes.push(format!(
                "{id}.txt is empty, so its evidence is taken from the column `Annotations`"
            ));
        }
        for AnnotatedPrompt { id, prompt, annotations, .. } in prompts {
            let matched = annotations
                .values()
                .filter_map(|annotation| self.match_annotation(annotation, collector))
                .collect_vec();
            if matched.is_empty() {
                collector.drop_prompt(Dropped::Unannotated);
            } else {
                collector.add_example(split, id, prompt, &self.document, matched);
            }
        }
    }

    /// `None` if all of the annotation's rows are broken.
    fn match_annotation(
        &self,
        annotation: &Annotation,
        collector: &mut Collector,
    ) -> Option<MatchedAnnotation> {
        let mut matches = Vec::new();
        for Span { place, characters } in &annotation.spans {
            if characters.start <= self.length || self.is_matched_by_quotation {
                matches.push(self.matches[characters].clone());
            } else {
                let (id, length) = (self.document.id(), count(self.length, "character"));
                collector.broken_row(
                    place,
                    format!(
                        "the evidence starts at {}, but {id}.txt has {length}",
                        characters.start
                    ),
                );
            }
        }
        (!matches.is_empty()).then_some(MatchedAnnotation { label: annotation.label, matches })
    }
}
