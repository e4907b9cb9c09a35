//! The title, and headings by their fonts and numbers, for a PDF that marks none.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use regex::regex;

use super::lines::Body;
use super::paragraphs::{Paragraph, ends_sentence};
use super::span::Font;
use crate::document::formats::blocks::{CODE, PARAGRAPH, ROW, Role};
use crate::document::formats::section_numbers::{self, is_standard};

const MOST_LINES: usize = 3;
const MOST_WORDS: usize = 22;
const MOST_FRONT_MATTER: usize = 30;

/// What the headings of one level share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Style {
    font: Font,
    is_capital: bool,
}

impl Style {
    fn of(paragraph: &Paragraph, body: Body) -> Self {
        // Only in the body's font are capitals a style. Elsewhere they may be an acronym.
        let is_capital = !paragraph.stands_out && !paragraph.text.contains(char::is_lowercase);
        Self { font: if paragraph.stands_out { paragraph.font } else { body.font }, is_capital }
    }
}

/// Takes out the largest text on the first page, unless headings elsewhere are set like it.
pub(super) fn take_title(
    paragraphs: &mut Vec<Paragraph>,
    body: Body,
    is_marked: bool,
) -> Option<String> {
    let page = paragraphs.first()?.page;
    let may_be = |it: &&Paragraph| {
        !it.is_irregular && it.text.chars().filter(|it| it.is_alphabetic()).count() > 2
    };
    let first_page = paragraphs.iter().take_while(|it| it.page == page);
    let font = first_page.filter(may_be).map(|it| it.font).max_by_key(|font| font.half_points)?;
    let is_alike = |it: &Paragraph| it.font.half_points == font.half_points;
    let start = paragraphs.iter().position(|it| is_alike(it) && may_be(&it))?;
    let length =
        paragraphs[start..].iter().take_while(|it| it.page == page && is_alike(it)).count();
    let text = paragraphs[start..start + length].iter().map(|it| &it.text).join(" ");
    let prose = paragraphs.iter().take_while(|it| it.page == page).filter(|it| !it.stands_out);
    let is_cover =
        prose.map(|it| it.text.len()).sum::<usize>() < 200 && paragraphs.last()?.page > page;
    let has_peers =
        paragraphs[start + length..].iter().any(|it| it.font == font && it.text != text);
    let is_section = section_numbers::split(&text).is_some() || is_standard(&text);
    let is_heading = is_marked && has_peers && matches!(paragraphs[start].role, Role::Heading(_));
    if font.size() < 1.15 * body.font.size()
        || text.len() > 300
        || is_section
        || is_heading
        || has_peers && !is_cover
    {
        return None;
    }
    paragraphs.drain(start..start + length);
    Some(text)
}

/// Gives the role of a heading to each paragraph that looks like one, if most in its style do.
pub(super) fn find(paragraphs: &mut Vec<Paragraph>, body: Body) {
    join_chapter_numbers(paragraphs);
    let (first_page, last_page) =
        paragraphs.iter().map(|it| it.page).minmax().into_option().unwrap_or_default();
    let mut looks = vec![false; paragraphs.len()];
    for index in front_matter(paragraphs)..paragraphs.len() {
        let (own, is_stacked) = (&paragraphs[index], index > 0 && looks[index - 1]);
        // Back matter is set smaller, headings and all.
        let below =
            paragraphs.get(index + 1).filter(|it| is_content(it, body) && it.font != own.font);
        let usual = below.map_or(f32::MAX, |it| it.font.size()).min(body.font.size());
        looks[index] = (own.is_set_off || is_stacked || own.font.size() > 1.1 * body.font.size())
            && (own.font.size() > 0.85 * usual || is_standard(&own.text))
            && reads_like_heading(own, body);
    }
    let leads = |index: usize| {
        let font = paragraphs[index].font;
        let mut after = (index + 1..paragraphs.len())
            .take(4)
            .skip_while(|&next| looks[next] && paragraphs[next].font != font);
        after.next().is_some_and(|next| {
            let is_table = paragraphs[next].is_irregular && font.size() > 1.3 * body.font.size();
            (is_content(&paragraphs[next], body) || is_table) && !looks[next]
        })
    };
    let mut styles = BTreeMap::<Style, Vec<usize>>::new();
    paragraphs
        .iter()
        .enumerate()
        .for_each(|(index, it)| styles.entry(Style::of(it, body)).or_default().push(index));
    let mut kept = BTreeMap::new();
    for (style, all) in styles {
        let number =
            |&index: &usize| section_numbers::split(&paragraphs[index].text).map(|it| it.0);
        let mut own = all.iter().copied().filter(|&index| looks[index]).collect_vec();
        let is_named =
            |index: &usize| is_standard(&paragraphs[*index].text) && style.font != body.font;
        let is_large = style.font.size() > 1.1 * body.font.size();
        let leading = own.iter().filter(|&&index| leads(index)).count();
        // Authors and addresses have styles of their own.
        let is_front =
            last_page > first_page + 1 && all.iter().all(|&it| paragraphs[it].page == first_page);
        let is_style = 2 * leading >= own.len()
            && (2 * own.len() >= all.len() || is_large && 4 * own.len() >= all.len());
        if style == (Style { font: body.font, is_capital: false }) {
            own.retain(|index| {
                number(index).is_some_and(|level| level > 1)
                    && paragraphs[*index].role == PARAGRAPH
                    && leads(*index)
            });
        } else if !is_style || is_front || (own.len() < 2 && !is_large) {
            own.retain(|index| {
                is_named(index)
                    || number(index).is_some()
                        && leads(*index)
                        && style.font.size() >= body.font.size()
            });
        } else if !is_large {
            own.retain(|index| is_named(index) || number(index).is_some() || leads(*index));
        }
        kept.extend((!own.is_empty()).then_some((style, own)));
    }
    rank(paragraphs, &kept);
}

/// Joins "Chapter 2", or a large "2", with the title below it.
fn join_chapter_numbers(paragraphs: &mut Vec<Paragraph>) {
    paragraphs.dedup_by(|title, number| {
        let is_number = number.text.len() < 20
            && section_numbers::split(&format!("{} ", number.text))
                .is_some_and(|it| it.1.is_empty());
        let joins = is_number
            && number.stands_out
            && title.stands_out
            && number.page == title.page
            && title.role == PARAGRAPH
            && number.font.size() > 11.0
            && title.font.size() > 11.0
            && title.text.starts_with(char::is_alphabetic);
        if joins {
            (number.text, number.font) = (format!("{} {}", number.text, title.text), title.font);
        }
        joins
    });
}

/// How many paragraphs are authors and the like: those before an abstract or a table of contents
/// that comes before any long text.
fn front_matter(paragraphs: &[Paragraph]) -> usize {
    let opening = paragraphs.iter().take(MOST_FRONT_MATTER).take_while(|it| it.lines < 10);
    let is_start =
        |it: &Paragraph| regex!(r"(?i)^(abstract|(table of )?contents)$").is_match(&it.text);
    { opening }.position(is_start).unwrap_or(0)
}

fn is_content(paragraph: &Paragraph, body: Body) -> bool {
    let Paragraph { text, font, role, .. } = paragraph;
    let is_prose = text.len() > 25
        && (!paragraph.stands_out && !paragraph.is_irregular || ends_sentence(text));
    let is_listed = *role != PARAGRAPH && font.size() > 0.75 * body.font.size();
    (is_prose || is_listed || paragraph.lines > 1 && text.len() > 80) && !paragraph.is_caption()
}

fn reads_like_heading(paragraph: &Paragraph, body: Body) -> bool {
    let Paragraph { text, font, role, stands_out, .. } = paragraph;
    let number = section_numbers::split(text);
    let words = number.map_or(text.as_str(), |(_, words)| words).trim_end_matches("...");
    let (is_large, is_huge) =
        (font.size() > 1.1 * body.font.size(), font.size() > 1.3 * body.font.size());
    let letters = words.chars().filter(|it| it.is_alphabetic()).count();
    let may_head = match role {
        Role::Item(_) => number.is_some() || is_large,
        _ => ![CODE, ROW].contains(role),
    };
    let is_short = paragraph.lines <= if *stands_out { MOST_LINES } else { 1 }
        && words.split(' ').count() <= MOST_WORDS;
    // A name in lower case may open a heading, as in "array: New keys".
    let starts_well = !words.starts_with(char::is_lowercase)
        || is_large
        || *stands_out && (number.is_some() || regex!(r"^\S+: ").is_match(words));
    let ends_well = !words.ends_with([',', ';'])
        && (is_huge || !words.ends_with(['.', '。']) && (font.is_bold || !words.ends_with(':')));
    let is_contents_entry = regex!(r"(\. ?){4}|…{2}").is_match(text);
    let is_formula = text.contains('=') && !is_large && number.is_none();
    may_head
        && is_short
        && starts_well
        && ends_well
        && letters >= 2
        && 2 * letters > words.chars().count()
        && !(paragraph.is_irregular || paragraph.is_caption() || is_contents_entry || is_formula)
}

/// A number gives a heading's level. Without one, a heading has the usual level of its style, or
/// lies below all more prominent styles.
fn rank(paragraphs: &mut [Paragraph], styles: &BTreeMap<Style, Vec<usize>>) {
    let (mut deepest, mut by_size) = (0, HashMap::new());
    let number = |it: &Paragraph| section_numbers::split(&it.text).map(|(level, _)| level);
    // Of two styles of one size and weight, the outer one comes first.
    let prominence = |(style, own): &(&Style, &Vec<usize>)| {
        (Reverse((style.font.half_points, style.font.is_bold)), own[0])
    };
    for (style, own) in styles.iter().sorted_by_key(prominence) {
        let numbers =
            own.iter().filter_map(|&index| number(&paragraphs[index])).sorted().collect_vec();
        let usual =
            numbers.get(numbers.len() / 2).copied().filter(|_| 2 * numbers.len() >= own.len());
        let key = (style.font.half_points, style.font.is_bold, style.font.face);
        let level = *by_size.entry(key).or_insert(usual.unwrap_or(deepest + 1));
        deepest = deepest.max(level);
        for &index in own {
            let paragraph = &mut paragraphs[index];
            let standard = (own.len() == 1 && is_standard(&paragraph.text)).then_some(1);
            paragraph.role = Role::Heading(
                number(paragraph).filter(|_| usual.is_some()).or(standard).unwrap_or(level),
            );
        }
    }
}
