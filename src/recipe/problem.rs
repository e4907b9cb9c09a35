//! A mistake in a recipe, shown at the line to edit.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use itertools::Itertools;

use super::sources::{Place, Sources};
use crate::support::secrets;
use crate::support::wording::count;

/// The most problems that one error shows. Rendering each costs a pass over its file.
const MOST_SHOWN: usize = 50;

#[derive(Debug)]
pub(crate) struct Problem {
    pub message: String,
    pub place: Place,
    help: String,
    pub note: Option<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>, place: &Place, help: impl Into<String>) -> Self {
        Self { message: message.into(), place: place.clone(), help: help.into(), note: None }
    }

    fn render(&self, sources: &Sources) -> String {
        let source = sources.get(self.place.source);
        // Redacted first, since a long line is shown only in part, perhaps from within a URL.
        let [start, end] = [self.place.span.start, self.place.span.end]
            .map(|offset| secrets::offset_after_redacting(&source.text, offset));
        let snippet = Snippet::source(secrets::redact(&source.text))
            .path(&source.name)
            .annotation(AnnotationKind::Primary.span(start..end));
        let mut group = Level::ERROR.primary_title(&self.message).element(snippet);
        if let Some(place) = &source.extended_at {
            group = group.element(
                Level::NOTE
                    .message(format!("inherited through `extends` at {}", sources.describe(place))),
            );
        }
        group = group.elements(self.note.iter().map(|note| Level::NOTE.message(note)));
        Renderer::plain().render(&[group.element(Level::HELP.message(&self.help))])
    }
}

/// All problems in the order of their lines, each once.
pub(crate) fn render(mut problems: Vec<Problem>, sources: &Sources) -> String {
    problems.sort_by_key(|problem| (problem.place.source, problem.place.span.start));
    let mut distinct = problems.iter().unique_by(|problem| {
        let source = sources.get(problem.place.source);
        let written =
            (&source.name, &problem.place.span, source.text.get(problem.place.span.clone()));
        (written, &problem.message, &problem.help, &problem.note)
    });
    let shown = distinct.by_ref().take(MOST_SHOWN);
    let mut text = shown.map(|problem| problem.render(sources)).join("\n\n");
    if let more @ 1.. = distinct.count() {
        text += &format!("\n\nand {} further on", count(more, "mistake"));
    }
    // The caller adds its own `error: ` prefix.
    secrets::redact(text.trim_start_matches("error: "))
}
