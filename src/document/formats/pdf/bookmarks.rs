//! Headings from the PDF's outline, each at the lines that print it.

use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;

use super::lines::{Body, Line};
use super::span::{Bookmark, Mark};
use crate::document::formats::blocks::Role;
use crate::document::formats::section_numbers;

/// The most lines of a heading.
const MOST_LINES: usize = 4;
/// Keeps the time linear where a page has very many bookmarks and lines.
const MOST_PER_PAGE: usize = 100;

enum Place {
    /// So many lines from this one are the heading.
    Lines(usize, usize),
    /// This line starts with the heading.
    RunIn(usize),
}

/// Marks the headings, and says whether it did. An outline of which the pages print less than half,
/// as with "Page 1" or a list of files, is not one of headings.
pub(super) fn mark(pages: &mut [Vec<Line>], bookmarks: &[Bookmark], body: Body) -> bool {
    let mut places = Vec::new();
    for (page, own) in bookmarks.iter().into_group_map_by(|it| it.page) {
        let (lines, mut taken) = (&pages[page as usize - 1], Vec::new());
        let keys = lines.iter().map(|line| key(&line.text)).collect_vec();
        for bookmark in own.into_iter().take(MOST_PER_PAGE) {
            let place = locate(bookmark, lines, &keys, &taken, body);
            taken.extend(place.iter().map(|(Place::Lines(first, _) | Place::RunIn(first))| *first));
            places.push((bookmark, place));
        }
    }
    let printed = places.iter().filter(|(_, place)| place.is_some()).count();
    if printed < 2 || 2 * printed < bookmarks.len() {
        return false;
    }
    let mut added = Vec::new();
    for (number, (bookmark, place)) in (0..).zip(places) {
        let mark =
            Some(Mark { block: u64::MAX - number, role: Role::Heading(bookmark.level), cell: 0 });
        let lines = &mut pages[bookmark.page as usize - 1];
        let before = match place {
            Some(Place::Lines(first, count)) => {
                lines[first..first + count].iter_mut().for_each(|line| line.mark = mark);
                continue;
            }
            Some(Place::RunIn(line)) => Some(line),
            None => {
                lines.iter().position(|line| bookmark.top.is_none_or(|top| line.baseline <= top))
            }
        };
        let heading = |at: usize| Line {
            text: bookmark.title.clone(),
            mark,
            font: body.font,
            ..lines[at].clone()
        };
        added.extend(before.map(|at| (at, heading(at))));
    }
    for (at, line) in added.into_iter().sorted_by_key(|(at, _)| *at).rev() {
        pages[line.page as usize - 1].insert(at, line);
    }
    true
}

/// The letters and digits after any section number.
fn key(text: &str) -> String {
    let text = section_numbers::split(text).map_or(text, |(_, rest)| rest);
    let text = regex::regex!(r"^[A-Z][.)]?\s+").replace(text, "");
    text.nfkd().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Of several places, the one in the most prominent font, and then the nearest to the bookmark's.
fn locate(
    bookmark: &Bookmark,
    lines: &[Line],
    keys: &[String],
    taken: &[usize],
    body: Body,
) -> Option<Place> {
    let wanted = Some(key(&bookmark.title)).filter(|key| !key.is_empty())?;
    let free = (0..lines.len()).filter(|first| !taken.contains(first) && !keys[*first].is_empty());
    let length = |first: usize| {
        let mut rest = wanted.as_str();
        let mut own = keys[first..].iter().take(MOST_LINES);
        let end = own.position(|key| {
            rest.strip_prefix(key.as_str()).map(|after| rest = after).is_none() || rest.is_empty()
        })?;
        rest.is_empty().then_some(end + 1)
    };
    let merit = |first: usize| {
        let distance = bookmark.top.map_or(first as f32, |top| (top - lines[first].baseline).abs());
        (lines[first].stands_out(body), lines[first].font.half_points, -(distance as i64))
    };
    let whole =
        free.clone().filter_map(|first| Some((first, length(first)?))).max_by_key(|it| merit(it.0));
    let Some((first, count)) = whole else {
        return free
            .filter(|&first| keys[first].starts_with(&wanted))
            .max_by_key(|&it| merit(it))
            .map(Place::RunIn);
    };
    // "Chapter 2" may stand on a line of its own above the title.
    let is_number = |line: &Line| {
        section_numbers::split(&format!("{} ", line.text)).is_some_and(|it| it.1.is_empty())
    };
    let above =
        usize::from(first > 0 && is_number(&lines[first - 1]) && lines[first - 1].stands_out(body));
    Some(Place::Lines(first - above, count + above))
}
