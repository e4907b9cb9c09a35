//! `tables.tex`, to be included in a paper.

use itertools::Itertools;

use crate::experiment::report::Report;
use crate::experiment::report::table::{Cell, Rank, Table};
use crate::experiment::report::text::printable;

const PREAMBLE: &str = "% Needs \\usepackage[T1]{fontenc} and \\usepackage{booktabs,graphicx}.\n";
/// A float cannot break across pages, so a longer table becomes several.
const MOST_ROWS: usize = 40;

pub(in crate::experiment::report) fn latex(report: &Report) -> String {
    let warnings = report.warnings.iter().map(|it| format!("% Warning: {}\n", printable(it)));
    let tables = report.tables().map(floats);
    [PREAMBLE.to_owned()].into_iter().chain(warnings).chain(tables).collect()
}

fn floats(table: &Table) -> String {
    let row = |(index, row): (usize, &Vec<Cell>)| {
        let cells = row.iter().zip(&table.columns).map(|(it, column)| cell(it, column.is_numeric));
        (index == 0, format!("{} \\\\\n", { cells }.join(" & ")))
    };
    let rows = table.blocks.iter().flat_map(|rows| rows.iter().enumerate().map(row)).collect_vec();
    let float = |(part, rows): (usize, &[(bool, String)])| {
        let rule =
            |index, starts_block| if index == 0 || starts_block { "\\midrule\n" } else { "" };
        let body = rows
            .iter()
            .enumerate()
            .map(|(index, (starts_block, row))| format!("{}{row}", rule(index, *starts_block)));
        // LaTeX numbers tables by itself.
        let title = table.title.split_once(": ").filter(|(number, _)| is_papers(number));
        let title = escape(title.map_or(&table.title, |(_, title)| title));
        let caption = match part {
            0 => {
                format!("\\caption{{{title}. {}}}\n\\label{{{}}}", escape(&table.caption), table.id)
            }
            _ => format!("\\caption{{{title}, continued.}}"),
        };
        let notes = table.notes.iter().map(|note| {
            format!("\\par\\textsuperscript{{{}}} {}\n", note.mark, escape(&note.text))
        });
        format!(
            "\n\\begin{{table*}}[tp]\n\\centering\\small\n{caption}\n\\smallskip\n\
             \\resizebox{{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}}{{!}}{{%\n\
             {}{}\\bottomrule\n\\end{{tabular}}}}\\par\\smallskip\\footnotesize\n{}\\end{{table*}}\n",
            head(table),
            body.collect::<String>(),
            notes.collect::<String>(),
        )
    };
    rows.chunks(MOST_ROWS).enumerate().map(float).collect()
}

fn is_papers(number: &str) -> bool {
    number.strip_prefix("Table ").is_some_and(|digits| digits.parse::<u8>().is_ok())
}

fn head(table: &Table) -> String {
    let alignments = table.columns.iter().map(|column| if column.is_numeric { 'r' } else { 'l' });
    let mut head = format!("\\begin{{tabular}}{{{}}}\n\\toprule\n", alignments.collect::<String>());
    let (mut cells, mut rules, mut last) = (Vec::new(), String::new(), 0);
    for (heading, span) in table.headings() {
        cells.push(format!("\\multicolumn{{{span}}}{{c}}{{{}}}", escape(heading)));
        if !heading.is_empty() {
            rules += &format!("\\cmidrule(lr){{{}-{}}}", last + 1, last + span);
        }
        last += span;
    }
    if !cells.is_empty() {
        head += &format!("{} \\\\\n{rules}\n", cells.join(" & "));
    }
    head + &table.columns.iter().map(|column| escape(&column.name)).join(" & ") + " \\\\\n"
}

fn cell(cell: &Cell, is_numeric: bool) -> String {
    let text = if is_numeric { escape(&cell.text).replace('-', "$-$") } else { escape(&cell.text) };
    let mut text = match cell.rank {
        _ if text.is_empty() => "--".to_owned(),
        Some(Rank::Best) => format!("\\textbf{{{text}}}"),
        Some(Rank::Second) => format!("\\underline{{{text}}}"),
        None => text,
    };
    if let Some(std_dev) = &cell.std_dev {
        text += &format!("{{\\scriptsize\\,$\\pm$\\,{std_dev}}}");
    }
    let star = if cell.is_significant { "$\\ast$" } else { "" };
    match format!("{star}{}", cell.marks.join(",")) {
        flags if flags.is_empty() => text,
        // The flags get no width, so that the digits stay aligned.
        flags => format!("{text}\\rlap{{\\textsuperscript{{{flags}}}}}"),
    }
}

fn escape(text: &str) -> String {
    let escape = |character| match character {
        '#' | '$' | '%' | '&' | '_' | '{' | '}' => format!("\\{character}"),
        '\\' => "\\textbackslash{}".to_owned(),
        '~' => "\\textasciitilde{}".to_owned(),
        '^' => "\\textasciicircum{}".to_owned(),
        '<' => "\\textless{}".to_owned(),
        '>' => "\\textgreater{}".to_owned(),
        '|' => "\\textbar{}".to_owned(),
        '"' => "\\textquotedbl{}".to_owned(),
        '`' => "\\textasciigrave{}".to_owned(),
        // At the start of a row, the `\\` before would read these as its arguments.
        '[' | '*' => format!("{{{character}}}"),
        '\u{fffd}' => "?".to_owned(),
        _ => character.to_string(),
    };
    let escaped: String = printable(text).chars().map(escape).collect();
    // This breaks the dash ligatures. It takes two passes, since the pairs in `---` overlap.
    escaped.replace("--", "-{}-").replace("--", "-{}-")
}
