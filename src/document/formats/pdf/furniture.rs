//! Running heads, running feet, page numbers and tables of contents.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use regex::regex;

use super::lines::{Body, Line};
use crate::document::formats::blocks::Role;

/// The most rows of furniture at a page's top, and at its foot.
const MOST_ROWS: usize = 3;

/// A line in the margin of a page.
struct Marginal {
    page: usize,
    line: usize,
    /// Its height, to the nearest few points.
    band: i32,
    /// Its text with `#` for each number.
    pattern: String,
    /// For each number that it starts or ends with, how far that is from the page's place.
    offsets: Vec<i64>,
}

/// Removes the lines in the margins that repeat or count the pages. Where most lines at one height
/// do, the others there are running heads too, of sections that fill only one page.
pub(super) fn remove(pages: &mut [Vec<Line>], body: Body) {
    let all = pages
        .iter()
        .enumerate()
        .flat_map(|(page, lines)| marginal(page, lines, body))
        .collect_vec();
    let near = |it: &Marginal| [-1, 0, 1].map(|step| it.band + step);
    let (mut by_pattern, mut by_offset) =
        (HashMap::<_, HashSet<_>>::new(), HashMap::<_, HashSet<_>>::new());
    for (it, band) in all.iter().flat_map(|it| near(it).map(|band| (it, band))) {
        by_pattern.entry((band, &it.pattern)).or_default().insert(it.page);
        for &offset in &it.offsets {
            by_offset.entry((band, offset)).or_default().insert(it.page);
        }
    }
    let enough = if pages.len() > 5 { 3 } else { 2 };
    let is_certain = |it: &Marginal| {
        let counts_pages =
            it.offsets.iter().any(|&offset| by_offset[&(it.band, offset)].len() >= enough);
        let is_page_number = regex!(r"^(?i:page |[-–] )?(#|[ivx]{1,5})( (of|/) #| [-–])?$")
            .is_match(&it.pattern)
            && it.offsets.iter().all(|offset| pages.len() > 1 || *offset == 1);
        // Rows of figures have one pattern too.
        let repeats = it.pattern.contains(char::is_alphabetic)
            && by_pattern[&(it.band, &it.pattern)].len() >= enough;
        counts_pages || is_page_number || repeats
    };
    let mut bands = HashMap::<i32, [usize; 2]>::new();
    all.iter().for_each(|it| bands.entry(it.band).or_default()[usize::from(is_certain(it))] += 1);
    let is_furniture = |it: &&Marginal| {
        let [others, certain] = bands[&it.band];
        is_certain(it) || (certain >= enough.max(pages.len() / 4) && certain >= 2 * others)
    };
    let dropped: HashSet<_> =
        all.iter().filter(is_furniture).map(|it| (it.page, it.line)).collect();
    for (page, lines) in pages.iter_mut().enumerate() {
        let mut indices = 0..;
        lines.retain(|_| indices.next().is_some_and(|line| !dropped.contains(&(page, line))));
    }
}

/// Removes the entries of a table of contents, which would match a question as well as their
/// sections do. Unlike a list of prices, its dots lead to pages of the file, in order.
pub(super) fn remove_contents(pages: &mut [Vec<Line>]) {
    let (total, leader) = (pages.len(), regex!(r"(?:\. ?){4}\s*(\d{1,5})$"));
    let target = |line: &Line| leader.captures(&line.text)?[1].parse::<usize>().ok();
    for lines in pages {
        let targets = lines.iter().filter_map(target).collect_vec();
        if targets.len() > 2 && targets.is_sorted() && targets.last() <= Some(&total) {
            lines.retain(|line| target(line).is_none());
        }
    }
}

/// The lines of the outermost rows that a gap sets apart from the rest, unless they are large.
fn marginal(page: usize, lines: &[Line], body: Body) -> Vec<Marginal> {
    let upright = lines.iter().enumerate().filter(|(_, line)| !line.is_turned);
    let mut sorted =
        upright.sorted_by(|one, other| one.1.baseline.total_cmp(&other.1.baseline)).collect_vec();
    let mut found = Vec::new();
    for _side in ["foot", "top"] {
        let rows = sorted.chunk_by(|one, other| (one.1.baseline - other.1.baseline).abs() < 2.0);
        let rows = rows.take(MOST_ROWS + 1).collect_vec();
        let is_apart = |row: usize| {
            let gap =
                rows.get(row + 1).map(|next| (next[0].1.baseline - rows[row][0].1.baseline).abs());
            gap.map_or(rows.len() == 1, |gap| gap > 1.25 * body.leading * body.font.size())
        };
        let outer =
            (0..rows.len().min(MOST_ROWS)).rfind(|&row| is_apart(row)).map_or(0, |last| last + 1);
        found.extend(rows[..outer].concat());
        sorted.reverse();
    }
    let is_content = |line: &Line| {
        line.size() > 1.3 * body.font.size()
            || line.mark.is_some_and(|it| !matches!(it.role, Role::Other("p")))
    };
    let describe = |(index, line): (usize, &Line)| {
        let words = line.text.split_whitespace().collect_vec();
        let ends = [words.first(), words.last()].into_iter().flatten();
        let numbers = ends.filter_map(|word| word.parse::<u32>().ok());
        Marginal {
            page,
            line: index,
            band: (line.baseline / 3.0).round().clamp(-1e6, 1e6) as i32,
            pattern: regex!(r"\d+").replace_all(&words.join(" "), "#").into_owned(),
            offsets: numbers.map(|number| i64::from(number) - page as i64).collect(),
        }
    };
    found.into_iter().unique_by(|it| it.0).filter(|it| !is_content(it.1)).map(describe).collect()
}
