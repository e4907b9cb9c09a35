//! Feeds the HTML parser tag by tag, to stop it as soon as its tree is past a limit.

use encoding_rs::Encoding;
use html5ever::driver::{self, Parser};
use html5ever::tendril::TendrilSink;
use html5ever::{QualName, TokenizerResult, local_name, ns};
use scraper::{Html, HtmlTreeSink};

use crate::Result;
use crate::document::formats::tags;
use crate::support::limits;

/// The HTML standard requires the declaration within 1,024 bytes, but browsers look further.
const MAX_BYTES_BEFORE_META: usize = 16 << 10;

pub(super) fn page(text: &str) -> Result<Html> {
    let sink = HtmlTreeSink::new(Html::new_document());
    feed(driver::parse_document(sink, Default::default()), text)
}

/// The encoding that the parser finds in a `<meta>` near the start of the page.
pub(super) fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let parser =
        driver::parse_document(HtmlTreeSink::new(Html::new_document()), Default::default());
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_BYTES_BEFORE_META)]);
    parser.input_buffer.push_back((*start).into());
    loop {
        match parser.tokenizer.feed(&parser.input_buffer) {
            // A page that parsed as ASCII up to here is not UTF-16, whatever it declares.
            TokenizerResult::EncodingIndicator(label) => {
                return Encoding::for_label(label.as_bytes()).map(Encoding::output_encoding);
            }
            TokenizerResult::Script(_) => {}
            TokenizerResult::Done => return None,
        }
    }
}

/// Reads `text` as the content of a `body`.
pub(super) fn fragment(text: &str) -> Result<Html> {
    let sink = HtmlTreeSink::new(Html::new_fragment());
    let body = QualName::new(None, ns!(html), local_name!("body"));
    feed(driver::parse_fragment(sink, Default::default(), body, Vec::new(), false), text)
}

fn feed(mut parser: Parser<HtmlTreeSink>, text: &str) -> Result<Html> {
    tags::check(text)?;
    let (mut seen, mut pieces) = (0, 0);
    for piece in text.split_inclusive('>') {
        parser.process(piece.into());
        let html = parser.tokenizer.sink.sink.0.borrow();
        let nodes = html.tree.nodes();
        let new = nodes.len() - std::mem::replace(&mut seen, nodes.len());
        // The parser opens unclosed `<b>` and the like again in every later paragraph.
        for element in nodes.rev().take(new).filter(|node| node.value().is_element()) {
            pieces += 1;
            limits::MARKUP.check(pieces)?;
            limits::HTML_NESTING.check_count(element.ancestors())?;
        }
    }
    Ok(parser.finish())
}
