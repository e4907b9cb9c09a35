//! The lines with which site generators mark admonitions and tabs. The marker is removed, its title
//! becomes a paragraph, and its content loses the indentation that would make it a code block.

use std::sync::LazyLock;

use regex::Regex;

use super::attributes::{self, capitalized};
use crate::support::files;

/// The MyST directives that hold prose. Any other in a code fence, such as `{code-block}`, is code.
const PROSE_DIRECTIVES: &str = "admonition attention card caution danger deprecated dropdown epigraph \
    error figure grid grid-item grid-item-card hint important list-table margin note seealso sidebar \
    tab tab-item tab-set table tip topic versionadded versionchanged warning";
/// Directives that show no name of their own.
const UNNAMED: &str = "admonition caption card code-group columns column container epigraph figure grid \
    grid-item html list-table margin raw tab-set table tabs v-pre";
const TAB_WIDTH: usize = 4;
/// CommonMark reads a line that is indented this much as code.
const CODE_INDENT: usize = 4;

macro_rules! patterns {
    ($($(#[$help:meta])* $name:ident = $pattern:literal;)*) => {
        $($(#[$help])* static $name: LazyLock<Regex> =
            LazyLock::new(|| Regex::new($pattern).expect("a valid pattern"));)*
    };
}
patterns! {
    LIST_MARK = r"^(?:[-+*]|[0-9]{1,9}[.)])[ \t]{1,4}";
    FENCE = r"^(?:(`{3,})([^`]*)|(~{3,})(.*))$";
    /// The code blocks of Jekyll and Hugo.
    HIGHLIGHT = r"^\{(?:%|\{<)\s*(end|/|)\s*highlight\b[^{}]*\}\}?$";
    /// MkDocs's `!!! kind "Title"`, `??? kind` and `=== "Tab"`.
    INDENTED_BOX = r#"^(?:!!!|\?\?\?\+?|===[!+]{0,2})\s*([A-Za-z][\w-]*|)([^"]*)(?:"(.*)")?$"#;
    /// `:::kind[Title]{attributes}` and `::: kind Title`, and `/// kind | Title`.
    FENCED_BOX = r"(?x)^(?:
        :{3,} \s* (?: (\{[\w-]+\}|[a-z][\w-]*) ([\s\[{].*?|) | () ([\pL{].*?|) ) [\s:]*
      | /{3,} \s* ([a-z][\w-]*|) \s* (\|.*|) )$";
    /// GitHub's and Obsidian's `> [!NOTE] Title`.
    ALERT = r"^((?:>\s?)+)\[!([\w-]+)\][-+]?(.*)$";
    /// An option of the directive above: MyST's `:class: tip`, or an indented `type: tip`.
    OPTION = r"^(?::([\w-]+):|\s{4}([\w-]+):)(\s.*|)$";
    /// kramdown's attribute lists, tables of contents, MyST's targets and JSX's fragments.
    UNSEEN = r"^(?:\{:[ .#:][^{}]*\}|\{:(?:toc|no_toc|/\w*)\}|\[(?:TOC|\[_?(?i:toc)_?\])\]|\([\w:.-]+\)=|</?>)$";
    IMPORT = r#"^import\s+(?:['"]|(?:[\w$]+\s*,\s*)?(?:\{[\w\s,$]*\}|\*\s+as\s+\w+|[\w$]+)\s+from\s+['"]|(?:[\w$]+\s*,\s*)?\{[\w\s,$]*$)"#;
    EXPORT = r"^export\s+(?:(?:const|let|var|function|async|class|default)\s|[{*])";
    COMPONENT = r"<[A-Z][a-z]";
}

/// The rewritten text. It is CommonMark, apart from syntax in angle brackets and braces.
#[derive(Default)]
pub(super) struct Source {
    pub text: String,
    /// Whether the file's ending or its imports show it to be MDX.
    pub is_mdx: bool,
    /// For each line of `text`, the index of the line that it came from.
    origins: Vec<usize>,
}

impl Source {
    /// The index of the original line for the byte at `offset`.
    pub fn line_of(&self, offset: usize) -> usize {
        self.origins[files::line_at(&self.text, offset) - 1]
    }
}

/// A run of indented lines.
#[derive(Clone, Copy, Default)]
struct Container {
    /// The column at which its content starts.
    indent: usize,
    /// The columns of indentation that are removed from its lines.
    removed: usize,
    kind: Kind,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    #[default]
    ListItem,
    Box,
    Component,
}

#[derive(Default)]
struct Rewriter<'a> {
    source: Source,
    line: usize,
    containers: Vec<Container>,
    /// The fence of the open code block.
    code: Option<&'a str>,
    /// The fences of the open MyST directives.
    directives: Vec<&'a str>,
    /// Inside an MDX `import` or `export`, the number of open brackets.
    script: Option<isize>,
    takes_options: bool,
    has_components: bool,
}

pub(super) fn rewrite(markdown: &str, is_mdx: bool) -> Source {
    let lines: Vec<_> = markdown.lines().collect();
    let source = Source { is_mdx, ..Source::default() };
    let mut rewriter =
        Rewriter { source, has_components: COMPONENT.is_match(markdown), ..Rewriter::default() };
    for index in 0..lines.len() {
        rewriter.line = index;
        rewriter.read(&lines);
    }
    rewriter.source
}

impl<'a> Rewriter<'a> {
    fn read(&mut self, lines: &[&'a str]) {
        let line = lines[self.line];
        let previous = self.line.checked_sub(1).map_or("", |index| lines[index].trim());
        let (indent, text) = (indent_of(line), line.trim_ascii());
        let takes_options = std::mem::take(&mut self.takes_options);
        if self.code.is_none() && self.skip_script(line, previous) {
            return self.write("");
        } else if text.is_empty() {
            return self.copy(line);
        }
        // Only the end of a list item also ends its code block.
        while let Some(ended) = self.containers.pop_if(|container| {
            container.indent > indent && (self.code.is_none() || container.kind == Kind::ListItem)
        }) {
            self.code = None;
            if ended.kind == Kind::Box {
                self.write("");
            }
        }
        let extra = indent.saturating_sub(self.container().indent);
        if let Some(fence) = self.code {
            if fence == "highlight" && HIGHLIGHT.is_match(text) {
                self.code = None;
                return self.write_indented(indent, "``````");
            }
            self.code.take_if(|_| extra < CODE_INDENT && closes(fence, text));
            return self.copy(line);
        }
        if takes_options
            && let Some(option) = OPTION.captures(&outdented(line, self.container().indent))
        {
            let (_, [key, value]) = option.extract();
            self.takes_options = true;
            let is_shown = matches!(key, "caption" | "title");
            return self.write_title(self.container().indent, if is_shown { value } else { "" });
        }
        if extra >= CODE_INDENT {
            // MDX has no indented code.
            let is_in_component = COMPONENT.find(previous).is_some_and(|tag| tag.start() == 0);
            if !self.source.is_mdx && !is_in_component {
                return self.copy(line);
            }
            self.open(indent, extra, Kind::Component);
        }
        if !self.read_directive(indent, text, &lines[self.line + 1..]) {
            self.copy(line);
            self.source.is_mdx |= text.starts_with("<Tabs");
            let mark = LIST_MARK.find(text).map_or(0, |mark| mark.len());
            if mark > 0 {
                self.open(indent + mark, 0, Kind::ListItem);
            }
            self.code = FENCE.captures(&text[mark..]).map(|fence| fence.extract::<2>().1[0]);
        }
    }

    /// Whether the line belongs to an import or an export of MDX.
    fn skip_script(&mut self, line: &str, previous: &str) -> bool {
        let starts = || {
            IMPORT.is_match(line) && (self.source.is_mdx || self.has_components)
                || EXPORT.is_match(line) && self.source.is_mdx
        };
        if self.script.is_none() && previous.is_empty() && starts() {
            (self.script, self.source.is_mdx) = (Some(0), true);
        }
        // A bracket in a string may be left open, so a heading ends any script.
        let is_text = line.starts_with(['#', '<']);
        self.script.take_if(|open| is_text || *open <= 0 && line.trim().is_empty());
        let Some(open) = &mut self.script else { return false };
        *open += line.matches(['{', '[', '(']).count() as isize;
        *open -= line.matches(['}', ']', ')']).count() as isize;
        true
    }

    /// If the line is a directive, writes the text that it shows and returns true.
    fn read_directive(&mut self, indent: usize, text: &'a str, later: &[&str]) -> bool {
        if self.directives.pop_if(|fence| closes(fence, text)).is_some() {
            self.write("");
        } else if UNSEEN.is_match(text) {
            // An attribute list may stand between the items of a list, so no blank line takes its place.
        } else if HIGHLIGHT.captures(text).is_some_and(|tag| tag[1].is_empty()) {
            self.code = Some("highlight");
            self.write_indented(indent, "``````");
        } else if let Some((_, [quotes, kind, title])) = ALERT.captures(text).map(|c| c.extract()) {
            self.write_indented(indent, &format!("{quotes}{}", heading_of(kind, title)));
            self.write_indented(indent, quotes);
        } else if let Some((_, [kind, rest])) = FENCED_BOX.captures(text).map(|c| c.extract()) {
            self.write_title(indent, &fenced_title(kind, rest));
            self.takes_options = kind.starts_with('{') || !kind.is_empty() && text.starts_with('/');
        } else if let Some((fence, kind, title)) = prose_fence(text) {
            self.directives.push(fence);
            self.write_title(indent, &fenced_title(kind, title));
            self.takes_options = true;
        } else if let Some(found) = INDENTED_BOX.captures(text) {
            let (kind, words, title) = (&found[1], found[2].trim(), found.get(3));
            let next = later.iter().find(|line| !line.trim().is_empty());
            let content = next.map_or(0, |line| indent_of(line)).saturating_sub(indent);
            let is_named = title.is_some() || !kind.is_empty() && !text.starts_with('=');
            // Without content, only the exact form tells a box from an exclamation.
            let is_exact = words.is_empty() && !kind.contains(char::is_uppercase);
            let is_sentence = words.ends_with(['!', '?']) && kind.contains(char::is_uppercase);
            if !is_named || content == 0 && !is_exact || is_sentence {
                return false;
            }
            let words = if matches!(words, "inline" | "inline end") { "" } else { words };
            let title =
                title.map_or_else(|| heading_of(kind, words), |title| title.as_str().into());
            self.write_title(indent, &title);
            let content = content.min(CODE_INDENT);
            if content > 0 {
                self.open(indent + content, content, Kind::Box);
            }
        } else {
            return false;
        }
        true
    }

    fn container(&self) -> Container {
        self.containers.last().copied().unwrap_or_default()
    }

    fn open(&mut self, indent: usize, removed: usize, kind: Kind) {
        let removed = self.container().removed + removed;
        self.containers.push(Container { indent, removed, kind });
    }

    fn copy(&mut self, line: &str) {
        self.write(&outdented(line, self.container().removed));
    }

    /// Writes `title` as a paragraph of its own.
    fn write_title(&mut self, indent: usize, title: &str) {
        // A title such as "1. Install" is no list.
        let title = title.trim();
        let title = match LIST_MARK.find(title).map(|mark| mark.as_str().trim_end().len() - 1) {
            Some(sign) => format!("{}\\{}", &title[..sign], &title[sign..]),
            None => title.to_owned(),
        };
        self.write("");
        self.write_indented(indent, &title);
        self.write("");
    }

    fn write_indented(&mut self, indent: usize, text: &str) {
        self.write(&(" ".repeat(indent.saturating_sub(self.container().removed)) + text));
    }

    fn write(&mut self, line: &str) {
        self.source.text.extend([line, "\n"]);
        self.source.origins.push(self.line);
    }
}

/// The fence, the `{name}` and the title of a MyST directive that holds prose.
fn prose_fence(text: &str) -> Option<(&str, &str, &str)> {
    let (_, [fence, info]) = FENCE.captures(text)?.extract();
    let (kind, title) = info.trim().split_once(' ').unwrap_or((info.trim(), ""));
    let name = kind.strip_prefix('{')?.strip_suffix('}')?;
    PROSE_DIRECTIVES.split(' ').any(|prose| prose == name).then_some((fence, kind, title))
}

/// `rest` is a title, bare or in square brackets, or attributes in braces, or both.
fn fenced_title(kind: &str, rest: &str) -> String {
    let kind = kind.trim_matches(['{', '}']);
    let rest = rest.trim_start_matches('|').trim();
    let (title, attributes) = match rest.rfind('{') {
        Some(start) if rest.ends_with('}') => rest.split_at(start),
        _ => (rest, ""),
    };
    let title =
        title.trim().strip_prefix('[').and_then(|title| title.strip_suffix(']')).unwrap_or(title);
    // Quarto names the kind by a class.
    let callout =
        attributes.split([' ', '{', '}']).find_map(|class| class.strip_prefix(".callout-"));
    match (kind, attributes::labels(attributes).first()) {
        ("figure" | "grid" | "html", _) => String::new(),
        ("deprecated" | "versionadded" | "versionchanged", _) => {
            format!("{} {title}", capitalized(kind.trim_start_matches("version")))
        }
        (_, Some(label)) if title.is_empty() => (*label).to_owned(),
        _ => heading_of(callout.unwrap_or(kind), title),
    }
}

fn heading_of(kind: &str, title: &str) -> String {
    match title.trim() {
        "" if !UNNAMED.split(' ').any(|unnamed| unnamed == kind) => capitalized(kind),
        title => title.to_owned(),
    }
}

fn closes(fence: &str, text: &str) -> bool {
    text.starts_with(fence) && text.bytes().all(|byte| byte == fence.as_bytes()[0])
}

fn next_column(column: usize, space: u8) -> usize {
    if space == b'\t' { (column / TAB_WIDTH + 1) * TAB_WIDTH } else { column + 1 }
}

fn indent_of(line: &str) -> usize {
    line.bytes().take_while(|byte| b" \t".contains(byte)).fold(0, next_column)
}

/// The line without its first `columns` columns of indentation.
fn outdented(line: &str, columns: usize) -> String {
    let (mut column, mut start) = (0, 0);
    while column < columns && line[start..].starts_with([' ', '\t']) {
        (column, start) = (next_column(column, line.as_bytes()[start]), start + 1);
    }
    " ".repeat(column.saturating_sub(columns)) + &line[start..]
}
