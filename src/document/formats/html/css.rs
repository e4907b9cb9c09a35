//! Parses stylesheets, and finds the rules that apply to an element.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use cssparser::{
    AtRuleParser, CowRcStr, Delimiter, ParseError, Parser, ParserState, QualifiedRuleParser,
    StyleSheetParser, Token,
};
use scraper::{ElementRef, Selector};

use super::property::{Display, Property};

/// This limit and the next two bound the time that selector matching takes per element.
const MAX_RULES_PER_KEY: usize = 200;
const MAX_SELECTOR_TOKENS: usize = 24;
const SLOW_TO_MATCH: [&str; 4] = ["~", ":nth-", "-of-type", ":has("];

#[derive(Clone, Copy)]
pub(super) struct Declaration {
    pub property: Property,
    pub is_important: bool,
}

struct Rule {
    selector: Selector,
    /// The selector's specificity (ids, classes, tags), then the rule's position. The greater wins.
    priority: [usize; 4],
    declarations: Arc<[Declaration]>,
}

#[derive(Default)]
pub(super) struct Stylesheet {
    /// The rules, indexed by one key that an element needs to match: `#id`, `.class`, `tag`, or else `*`.
    rules: HashMap<String, Vec<Rule>>,
    count: usize,
    /// The keys of elements that some rule shows, perhaps only after a click or on a wide screen.
    shown: HashSet<String>,
    /// Whether the rules being read hold only on some screens.
    is_conditional: bool,
}

impl Stylesheet {
    /// Adds the rules of a `<style>` with the given `media` attribute.
    pub fn add(&mut self, css: &str, media: &str) {
        let css = css.replace("<![CDATA[", "").replace("]]>", "");
        self.add_for_media(&mut Parser::new(&css), media);
    }

    fn add_for_media(&mut self, input: &mut Parser, media: &str) {
        let media = media.trim().to_lowercase();
        let outer = self.is_conditional;
        self.is_conditional |=
            !media.split(',').any(|one| ["", "all", "screen"].contains(&one.trim()));
        if media != "print" {
            // As in a browser, an invalid rule is skipped.
            StyleSheetParser::new(input, self).for_each(drop);
        }
        self.is_conditional = outer;
    }

    /// The declarations that apply to `element`, in order of increasing priority.
    pub fn matching(&self, element: ElementRef) -> Vec<Declaration> {
        if self.rules.is_empty() {
            return Vec::new();
        }
        let keys = names(element).chain([element.value().name().to_owned(), "*".to_owned()]);
        let rules = keys.filter_map(|key| self.rules.get(&key)).flatten();
        let mut rules: Vec<_> = rules.filter(|rule| rule.selector.matches(&element)).collect();
        rules.sort_by_key(|rule| rule.priority);
        rules.iter().flat_map(|rule| rule.declarations.iter().copied()).collect()
    }

    pub fn may_show(&self, element: ElementRef) -> bool {
        let mut keys: Vec<_> = names(element).collect();
        if keys.is_empty() {
            keys.push(element.value().name().to_owned());
        }
        keys.iter().any(|key| self.shown.contains(key))
    }

    fn add_rule(&mut self, selector: &str, declarations: &Arc<[Declaration]>) {
        let SelectorInfo { keys, specificity: [ids, classes, tags], is_short } =
            SelectorInfo::of(selector);
        let shows = |declaration: &Declaration| match declaration.property {
            Property::Display(display) => display != Display::None,
            Property::Invisible(is_invisible) => !is_invisible,
            _ => false,
        };
        let hides = |declaration: &Declaration| {
            matches!(
                declaration.property,
                Property::Display(Display::None) | Property::Invisible(true)
            )
        };
        // A pseudo-class, as in `:not(.open)`, tends to name a state that a click changes.
        let hides_by_state =
            selector.contains(':') && !selector.contains("::") && declarations.iter().any(hides);
        if hides_by_state || declarations.iter().any(shows) {
            self.shown.extend(keys.iter().cloned());
        }
        // Each `:is(a b)` within another multiplies the ancestors to try.
        let nests =
            selector.split_once('(').is_some_and(|(_, rest)| rest.contains(char::is_whitespace));
        let is_slow = nests || SLOW_TO_MATCH.iter().any(|part| selector.contains(part));
        // Interactive selectors, such as `:hover`, fail to parse and so never apply.
        if is_short
            && !is_slow
            && !self.is_conditional
            && let Ok(selector) = Selector::parse(selector)
        {
            self.count += 1;
            let key = keys.last().map_or("*", String::as_str);
            let rules = self.rules.entry(key.to_owned()).or_default();
            if rules.len() < MAX_RULES_PER_KEY {
                let priority = [ids, classes, tags, self.count];
                rules.push(Rule { selector, priority, declarations: declarations.clone() });
            }
        }
    }
}

/// The element's classes and id as a selector spells them.
fn names(element: ElementRef<'_>) -> impl Iterator<Item = String> {
    let classes = element.value().classes().map(|class| format!(".{class}"));
    classes.chain(element.value().id().map(|id| format!("#{id}")))
}

struct SelectorInfo {
    /// The tag, classes and id of the selector's subject.
    keys: Vec<String>,
    specificity: [usize; 3],
    is_short: bool,
}

impl SelectorInfo {
    fn of(selector: &str) -> Self {
        let mut info = Self { keys: Vec::new(), specificity: [0; 3], is_short: true };
        let (mut input, mut before, mut count) = (Parser::new(selector), Token::Comma, 0);
        while let Ok(token) = input.next_including_whitespace() {
            let (key, weight) = match (&before, token) {
                (_, Token::IDHash(id)) => (Some(format!("#{id}")), Some(0)),
                (Token::Delim('.'), Token::Ident(class)) => (Some(format!(".{class}")), Some(1)),
                (_, Token::SquareBracketBlock) => (None, Some(1)),
                (Token::Colon, _) => (None, Some(1)),
                (_, Token::Ident(tag)) => (Some(tag.to_lowercase()), Some(2)),
                _ => (None, None),
            };
            info.keys.extend(key);
            if let Some(weight) = weight {
                info.specificity[weight] += 1;
            }
            if matches!(token, Token::WhiteSpace(_) | Token::Delim('>' | '+' | '~')) {
                info.keys.clear();
            }
            count += 1;
            info.is_short = count <= MAX_SELECTOR_TOKENS;
            before = token.clone();
        }
        info
    }
}

impl<'i> QualifiedRuleParser<'i> for Stylesheet {
    type Prelude = Vec<&'i str>;
    type QualifiedRule = ();
    type Error = ();

    fn parse_prelude(&mut self, input: &mut Parser<'i>) -> Result<Vec<&'i str>, ParseError<()>> {
        input.parse_comma_separated(|input| Ok(rest(input)))
    }

    fn parse_block(
        &mut self,
        selectors: Vec<&'i str>,
        _: &ParserState,
        input: &mut Parser<'i>,
    ) -> Result<(), ParseError<()>> {
        let declarations: Arc<[_]> = declarations(input).into();
        if !declarations.is_empty() {
            selectors.iter().for_each(|selector| self.add_rule(selector, &declarations));
        }
        Ok(())
    }
}

impl<'i> AtRuleParser<'i> for Stylesheet {
    /// The media that the block is for.
    type Prelude = &'i str;
    type AtRule = ();
    type Error = ();

    fn parse_prelude(
        &mut self,
        name: CowRcStr<'i>,
        input: &mut Parser<'i>,
    ) -> Result<&'i str, ParseError<()>> {
        let condition = rest(input);
        match &*name.to_lowercase() {
            "media" | "container" | "supports" => Ok(condition),
            "layer" => Ok("all"),
            _ => Err(ParseError::unexpected_token()),
        }
    }

    fn parse_block(
        &mut self,
        media: &'i str,
        _: &ParserState,
        input: &mut Parser<'i>,
    ) -> Result<(), ParseError<()>> {
        self.add_for_media(input, media);
        Ok(())
    }
}

/// The declarations of a `style` attribute.
pub(super) fn inline(style: &str) -> Vec<Declaration> {
    declarations(&mut Parser::new(style))
}

fn declarations(input: &mut Parser) -> Vec<Declaration> {
    let mut all: Vec<Declaration> = Vec::new();
    while !input.is_exhausted() {
        let parsed = input.parse_until_after(Delimiter::Semicolon, |input| {
            let name = input.expect_ident()?.to_lowercase();
            input.expect_colon()?;
            Ok::<_, ParseError<()>>((name, rest(input).to_lowercase()))
        });
        let Ok((name, value)) = parsed else { continue };
        let (value, flag) = value.split_once('!').unwrap_or((&value, ""));
        let is_important = flag.trim() == "important";
        for property in Property::parse(&name, value.trim()) {
            // Keeping only the last of each kind bounds the work for each matching element.
            all.retain(|earlier| {
                earlier.is_important != is_important || !earlier.property.is_same_property(property)
            });
            all.push(Declaration { property, is_important });
        }
    }
    all
}

/// The source text of all remaining tokens.
fn rest<'i>(input: &mut Parser<'i>) -> &'i str {
    input.skip_whitespace();
    let start = input.position();
    while input.next().is_ok() {}
    input.slice_from(start).trim()
}
