//! TOML values that remember where they were written, and how they merge.

use indexmap::IndexMap;
use serde_json::{Number, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::problem::Problem;
use super::sources::Place;
use crate::support::files;
use crate::support::limits::NESTING;

/// The key that picks a component.
pub(super) const TYPE_KEY: &str = "type";

pub(crate) type Table = IndexMap<String, Item>;

#[derive(Debug, Clone)]
pub(crate) enum Content {
    /// A string, number or truth value; null for `inf`, `nan` and integers past 64 bits.
    Scalar(Value),
    Array(Vec<Item>),
    Table(Table),
}

#[derive(Debug, Clone)]
pub(crate) struct Item {
    pub content: Content,
    pub place: Place,
    /// Where the item's key was written. For an item of an array, the same as `place`.
    pub key_place: Place,
    /// Whether the item replaced a value of a lower layer.
    pub replaces: bool,
}

impl Item {
    pub fn new(content: Content, place: Place) -> Self {
        Self { content, key_place: place.clone(), place, replaces: false }
    }

    pub fn empty_table(source: usize) -> Self {
        Self::new(Content::Table(Table::new()), Place { source, span: 0..0 })
    }

    pub fn parse(text: &str, source: usize) -> Result<Self, Problem> {
        match DeTable::parse(text) {
            Ok(table) => {
                Self::convert(Spanned::new(0..0, DeValue::Table(table.into_inner())), source, 0)
            }
            Err(error) => {
                let place = Place { source, span: error.span().unwrap_or_default() };
                let message = format!("not valid TOML: {}", error.message().trim());
                Err(Problem::new(message, &place, syntax_help(text, place.span.start)))
            }
        }
    }

    fn convert(value: Spanned<DeValue>, source: usize, depth: usize) -> Result<Self, Problem> {
        let place = Place { source, span: value.span() };
        if depth > NESTING.most {
            return Err(Problem::new(NESTING.refusal(), &place, "no setting lies this deep"));
        }
        let content = match value.into_inner() {
            DeValue::String(text) => Content::Scalar(text.into()),
            DeValue::Boolean(truth) => Content::Scalar(truth.into()),
            DeValue::Datetime(date) => Content::Scalar(date.to_string().into()),
            DeValue::Integer(number) => {
                let number = i128::from_str_radix(number.as_str(), number.radix())
                    .ok()
                    .and_then(Number::from_i128);
                Content::Scalar(number.into())
            }
            DeValue::Float(number) => Content::Scalar(number.as_str().parse::<f64>().ok().into()),
            DeValue::Array(items) => {
                let items = items.into_iter().map(|item| Self::convert(item, source, depth + 1));
                Content::Array(items.collect::<Result<_, _>>()?)
            }
            DeValue::Table(table) => {
                let entries = table.into_iter().map(|(key, value)| {
                    let key_place = Place { source, span: key.span() };
                    // A sweep splits even a quoted key at its dots, so each dot counts towards the
                    // depth.
                    let depth = depth + key.get_ref().split('.').count();
                    let item = Self { key_place, ..Self::convert(value, source, depth)? };
                    Ok((key.into_inner().into_owned(), item))
                });
                Content::Table(entries.collect::<Result<_, _>>()?)
            }
        };
        Ok(Self::new(content, place))
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Content::Scalar(value) = &self.content { value.as_str() } else { None }
    }

    pub fn as_table(&self) -> Option<&Table> {
        if let Content::Table(table) = &self.content { Some(table) } else { None }
    }

    pub fn as_u64(&self) -> Option<u64> {
        if let Content::Scalar(value) = &self.content { value.as_u64() } else { None }
    }

    /// Anything but a list counts as a list of one.
    pub fn as_list(&self) -> &[Item] {
        if let Content::Array(items) = &self.content { items } else { std::slice::from_ref(self) }
    }

    pub fn get(&self, key: &str) -> Option<&Item> {
        self.as_table()?.get(key)
    }

    pub fn is_false(&self) -> bool {
        matches!(self.content, Content::Scalar(Value::Bool(false)))
    }

    pub fn take(&mut self, key: &str) -> Option<Item> {
        if let Content::Table(table) = &mut self.content { table.shift_remove(key) } else { None }
    }

    /// A bare string is short for `{ type = "…" }`.
    pub fn expanded(&self) -> Self {
        match self.as_str() {
            Some(_) => Self {
                content: Content::Table([(TYPE_KEY.to_owned(), self.clone())].into()),
                ..self.clone()
            },
            None => self.clone(),
        }
    }

    fn type_name(&self) -> Option<&str> {
        self.as_table()?.get(TYPE_KEY)?.as_str()
    }

    /// Lays `overlay` over this item. Tables merge unless their `type` differs, and all else is
    /// replaced. Unless the overlay `revives`, a table that `false` removed stays removed.
    pub fn merge(&mut self, mut overlay: Item, revives: bool) {
        if self.is_false() && overlay.as_table().is_some() && !revives {
            return;
        }
        if overlay.as_table().is_some() {
            *self = self.expanded();
        } else if self.type_name().is_some() {
            overlay = overlay.expanded();
        }
        let is_other_type =
            self.type_name().zip(overlay.type_name()).is_some_and(|(old, new)| old != new);
        match (&mut self.content, overlay.content) {
            (Content::Table(table), Content::Table(entries)) if !is_other_type => {
                for (key, item) in entries {
                    match table.get_mut(&key) {
                        Some(existing) => {
                            existing.drop_other_length(&key, &item);
                            existing.merge(item, revives);
                        }
                        None => drop(table.insert(key, item)),
                    }
                }
            }
            (_, content) => *self = Self { content, replaces: true, ..overlay },
        }
    }

    /// A stage's `steps` replace the `epochs` of a lower layer, and the other way round.
    fn drop_other_length(&mut self, key: &str, overlay: &Item) {
        for (given, other) in [("steps", "epochs"), ("epochs", "steps")] {
            let is_given = overlay.get(given).is_some_and(|length| !length.is_false());
            if is_given && ["train", "pretrain"].contains(&key) {
                self.take(other);
            }
        }
    }

    /// Where the value at `path` was written, or else the nearest table above it.
    pub fn place_of(&self, path: &[String]) -> &Place {
        let inner = path.split_first().and_then(|(key, rest)| match &self.content {
            Content::Table(table) => Some(table.get(key)?.place_of(rest)),
            Content::Array(items) => Some(items.get(key.parse::<usize>().ok()?)?.place_of(rest)),
            Content::Scalar(_) => None,
        });
        inner.unwrap_or(if self.as_table().is_some() { &self.key_place } else { &self.place })
    }

    /// Whether `place` is that of this item, or of a key or value in it.
    pub fn holds(&self, place: &Place) -> bool {
        let inside = match &self.content {
            Content::Table(table) => table.values().any(|item| item.holds(place)),
            Content::Array(items) => items.iter().any(|item| item.holds(place)),
            Content::Scalar(_) => false,
        };
        inside || self.place == *place || self.key_place == *place
    }
}

/// A hint for a syntax error at a typographic quote or space, as word processors insert them.
fn syntax_help(text: &str, offset: usize) -> &'static str {
    let line = text.lines().nth(files::line_at(text, offset) - 1).unwrap_or_default();
    if line.contains('\r') {
        "save the file with the line ends of Unix or Windows"
    } else if line.contains('\u{a0}') {
        "this line has a no-break space; type a plain one"
    } else if line.contains(['“', '”', '‘', '’']) {
        "this line has curly quotes; type \"straight\" ones"
    } else {
        "write `key = value` once per key, with text in \"quotes\""
    }
}
