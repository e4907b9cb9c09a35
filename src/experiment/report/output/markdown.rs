//! `tables.md`, in GitHub's Markdown, with columns that also line up as plain text.

use itertools::Itertools;

use crate::experiment::report::Report;
use crate::experiment::report::table::{Cell, Rank, Table};
use crate::experiment::report::text::printable;

pub(in crate::experiment::report) fn markdown(report: &Report) -> String {
    let mut paragraphs = vec!["# docstruct report".to_owned(), escape(&report.summary)];
    paragraphs
        .push(report.warnings.iter().map(|it| format!("- Warning: {}", escape(it))).join("\n"));
    for section in report.sections.iter().filter(|section| !section.tables.is_empty()) {
        paragraphs.push(format!("## {}", section.title));
        for table in &section.tables {
            let notes =
                table.notes.iter().map(|it| format!("- ({}) {}", it.mark, escape(&it.text)));
            paragraphs.extend([
                format!("### {}", escape(&table.title)),
                escape(&table.caption),
                grid(table),
                { notes }.join("\n"),
            ]);
        }
    }
    paragraphs.iter().filter(|paragraph| !paragraph.is_empty()).join("\n\n") + "\n"
}

fn grid(table: &Table) -> String {
    let header = table.columns.iter().map(|column| escape(&column.full_name())).collect_vec();
    let body = table.rows().map(|row| row.iter().map(cell).collect_vec());
    let mut rows = [header].into_iter().chain(body).collect_vec();
    let mut rule = Vec::new();
    for (index, column) in table.columns.iter().enumerate() {
        let width = rows.iter().map(|row| row[index].chars().count()).fold(3, usize::max);
        for text in rows.iter_mut().map(|row| &mut row[index]) {
            let padding = " ".repeat(width - text.chars().count());
            text.insert_str(if column.is_numeric { 0 } else { text.len() }, &padding);
        }
        rule.push("-".repeat(width - 1) + if column.is_numeric { ":" } else { "-" });
    }
    rows.insert(1, rule);
    rows.iter().map(|row| format!("| {} |", row.join(" | "))).join("\n")
}

fn cell(cell: &Cell) -> String {
    let mut text = match (cell.rank, escape(&cell.text)) {
        (_, text) if text.is_empty() => "–".to_owned(),
        (Some(Rank::Best), text) => format!("**{text}**"),
        (Some(Rank::Second), text) => format!("<ins>{text}</ins>"),
        (None, text) => text,
    };
    if let Some(std_dev) = &cell.std_dev {
        text += &format!(" ± {std_dev}");
    }
    if cell.is_significant {
        text += " \\*";
    }
    if !cell.marks.is_empty() {
        text += &format!(" ({})", cell.marks.join(", "));
    }
    text
}

/// Escapes Markdown in text that does not start a line.
fn escape(text: &str) -> String {
    let characters = printable(text).chars().collect_vec();
    let mut escaped = String::new();
    for (index, &character) in characters.iter().enumerate() {
        let (before, after) = (&characters[..index], characters.get(index + 1));
        let is_markup = match character {
            '_' => {
                ![before.last(), after].iter().all(|it| it.is_some_and(|it| it.is_alphanumeric()))
            }
            '<' => after != Some(&' '),
            // These two would start a link.
            ':' => after == Some(&'/'),
            '.' => before.ends_with(&['w'; 3]),
            _ => "\\`*[]|&~$#".contains(character),
        };
        escaped.extend(is_markup.then_some('\\').into_iter().chain([character]));
    }
    escaped
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::{Event, Options, Parser};

    use super::*;
    use crate::testing::seeded_cases;

    proptest! {
        #![proptest_config(seeded_cases(500))]

        #[test]
        fn a_parser_reads_the_text_back_from_a_cell(text in r"[ab_*`\\|<>\[\]()&;!~$#:/ -]{1,12}") {
            let source = format!("| x |\n|---|\n| {} |\n", escape(&text));
            let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH;
            let read: String = Parser::new_ext(&source, options)
                .filter_map(|event| if let Event::Text(text) = event { Some(text.to_string()) } else { None })
                .collect();
            prop_assert_eq!(read, format!("x{}", text.trim()));
        }
    }
}
