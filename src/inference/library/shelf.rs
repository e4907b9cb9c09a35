//! All documents of a library under one BM25 index, and the part of them that a question gets.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::names::{self, Names};
use super::store::{self, Store};
use crate::Result;
use crate::component::Catalog;
use crate::document::{Document, DocumentBuilder, Format, NodeId, kind};
use crate::inference::documents::Documents;
use crate::support::bm25::{self, B, Bm25Index, K1};
use crate::support::error::require;
use crate::support::interrupt;
use crate::support::progress::{Progress, note};
use crate::support::wording::{count, excerpt};

/// How many files are read between two updates of the progress.
const FILES_AT_ONCE: usize = 32;

/// The index of a document, and one of its nodes.
pub(super) type Place = (usize, NodeId);

pub(super) struct Shelf {
    pub documents: Vec<Document>,
    /// The passage behind each of the index's texts.
    places: Vec<Place>,
    index: Bm25Index,
    names: Names,
    /// The stems of each document's folder, file name and title.
    titles: Vec<String>,
}

/// The passages that a question may be about.
pub(super) struct Shortlist {
    /// Best first, each with its BM25 score.
    pub passages: Vec<(Place, f64)>,
    /// The question, without any names that all the searched documents bear.
    pub question: String,
}

impl Shelf {
    /// The file of `questions` is no document of its folder.
    pub fn read(
        paths: &[PathBuf],
        questions: Option<&Path>,
        formats: &Catalog<dyn Format>,
    ) -> Result<Self> {
        let (listed, store) = (Documents::new(paths, formats)?, Store::open(formats)?);
        let files = listed.files().unique().collect_vec();
        let (progress, mut read) = (Progress::counting("read", 0, files.len()), HashMap::new());
        for some in files.chunks(FILES_AT_ONCE) {
            interrupt::check()?;
            read.par_extend(some.par_iter().map(|path| (path.as_path(), store.read(path))));
            progress.update(read.len() as u64, "");
        }
        drop(progress);
        let entries = listed.read_with(questions, |path| read.remove(path).transpose())?;
        let entries = entries.into_iter().flatten();
        let entries =
            entries.unique_by(|it| Path::new(it.document.id()).canonicalize().ok()).collect_vec();

        let (mut places, mut texts, mut names) = (Vec::new(), Vec::new(), Names::default());
        let new = entries.iter().filter(|entry| entry.is_new).count();
        let (mut documents, mut titles) = (Vec::new(), Vec::new());
        for store::Entry { document, stems, .. } in entries {
            let [folder, file] = names::of_file(&document);
            let title = bm25::stems(&format!("{folder} {file} {}", excerpt(&title_of(&document))));
            let title = title.split(' ').unique().join(" ");
            texts.extend(stems.into_iter().map(|own| format!("{title} {own}")));
            places.extend(store::passages(&document).map(|node| (documents.len(), node)));
            names.add(&document);
            documents.push(document);
            titles.push(title);
        }
        require!(!places.is_empty(), "the documents have no text besides their headings");
        let index = Bm25Index::of_stems(&texts.iter().map(String::as_str).collect_vec(), K1, B);
        let (all, passages) = (count(documents.len(), "document"), count(places.len(), "passage"));
        note(format!("{all} with {passages}; {} from the cache", documents.len() - new));
        Ok(Self { documents, places, index, names, titles })
    }

    /// Where the question has a name, only the documents that mention it are searched. If too few
    /// passages share a word with the question, the first ones fill the list.
    pub fn shortlist(&self, question: &str, size: usize) -> Shortlist {
        let (names, without_names) = self.names.split(question);
        let mentioning = |word| self.index.holding(word).map(|text| self.places[text].0).collect();
        let of_name = |name| {
            let words = str::split(name, ' ').filter(|word| !bm25::stems(word).is_empty());
            words.map(mentioning).reduce(|all: HashSet<_>, own| &all & &own)
        };
        let named: HashSet<usize> =
            names.iter().filter_map(|name| of_name(name.as_str())).flatten().collect();
        // A name that other documents only mention, such as "VPN", is also the question's topic.
        let stems = bm25::stems(&names.join(" "));
        let is_called = |&document: &usize| {
            stems.split(' ').all(|stem| self.titles[document].split(' ').any(|own| own == stem))
        };
        let question =
            if named.iter().all(is_called) { without_names } else { question.to_owned() };
        let is_wanted = |text: usize| named.is_empty() || named.contains(&self.places[text].0);
        let hits = self.index.search_among(&question, size, is_wanted);
        let first = (0..self.places.len()).filter(|&text| is_wanted(text)).map(|text| (text, 0.0));
        let all = hits.iter().map(|hit| (hit.text, f64::from(hit.score))).chain(first);
        let passages =
            all.unique_by(|it| it.0).take(size).map(|(text, score)| (self.places[text], score));
        Shortlist { passages: passages.collect(), question }
    }

    /// One tree whose branches are the documents of `passages`, cut down to these, their headings
    /// and their lead-ins. Also returns the origin of each node, by its id in the tree.
    pub fn tree_of(&self, passages: &[(Place, f64)]) -> Result<(Document, HashMap<String, Place>)> {
        let mut by_document = IndexMap::<_, Vec<_>>::new();
        passages
            .iter()
            .for_each(|&((document, node), _)| by_document.entry(document).or_default().push(node));
        let only = by_document.keys().exactly_one().ok().map(|&it| title_of(&self.documents[it]));
        let mut builder = DocumentBuilder::new("library", only.as_deref().unwrap_or_default());
        let mut origins = Vec::new();
        for (index, mut nodes) in by_document {
            let document = &self.documents[index];
            let parents = nodes.iter().filter_map(|&node| document.parent(node)).unique();
            let lead_ins: HashMap<_, _> = parents.flat_map(|it| document.lead_ins(it)).collect();
            let leading = |node: &NodeId| lead_ins.get(node).copied();
            nodes = nodes
                .into_iter()
                .flat_map(|it| std::iter::successors(Some(it), leading).take(3))
                .collect();
            let branch = match only {
                Some(_) => builder.root(),
                None => builder.push(builder.root(), kind::TITLE, &title_of(document)),
            };
            let mut copies = HashMap::from([(document.root(), branch)]);
            for node in document.with_ancestors(nodes) {
                if let Some(parent) = document.parent(node) {
                    copies.insert(node, builder.push_copy(copies[&parent], document.node(node)));
                }
            }
            origins.extend(copies.into_iter().map(|(node, copy)| (copy, (index, node))));
        }
        let tree = builder.finish()?;
        let origins = origins
            .into_iter()
            .map(|(copy, place)| (tree.node(copy).id().to_owned(), place))
            .collect();
        Ok((tree, origins))
    }
}

fn title_of(document: &Document) -> String {
    let title = document.node(document.root()).text();
    if document.is_titled_by_name() { names::words(title) } else { title.to_owned() }
}
