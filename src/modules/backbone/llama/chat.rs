//! The tokens around a causal model's input and answer, from the checkpoint's chat template.
//!
//! The template is rendered once, around a placeholder. A user's text never passes through it, and
//! so cannot become a role, a special token or template code.

use anyhow::{Context, anyhow};
use itertools::Itertools;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind, context};
use serde::Deserialize;
use serde_json::{Value, json};
use tokenizers::Tokenizer;

use super::config::Keys;
use crate::Result;
use crate::data::input::{Anchor, AnswerFrame, Frame, Vocabulary};
use crate::modules::backbone::Checkpoint;
use crate::modules::backbone::config::EndTokens;
use crate::support::error::{Blame, bad_input};
use crate::support::files;

const TEMPLATE_FILE: &str = "chat_template.jinja";
const SETTINGS_FILE: &str = "tokenizer_config.json";
/// Only letters, so that it survives any filter and joins no token beside it.
const PLACEHOLDER: &str = "Qplaceholderq";
/// Far more instructions than a real template runs for two turns.
const FUEL: u64 = 1_000_000;

pub(super) struct Chat {
    checkpoint: String,
    template: Option<String>,
    /// The tokenizer's own `bos_token` and `eos_token`, if it names them.
    names: [Option<String>; 2],
    pub start: Option<u32>,
    /// The tokens that stop generation.
    pub ends: Vec<u32>,
    /// `names` as a `tokenizer_config.json`.
    settings: String,
}

#[derive(Default, Deserialize)]
struct Generation {
    eos_token_id: Option<EndTokens>,
}

impl Chat {
    pub fn read(checkpoint: &Checkpoint, keys: &Keys, uses_template: bool) -> Result<Self> {
        let generation: Generation =
            checkpoint.optional_json(crate::modules::backbone::GENERATION_FILE)?;
        let settings: Value = checkpoint.optional_json(SETTINGS_FILE)?;
        let mut templates = checkpoint.with_base().map(template_of);
        let template = templates.find_map(Result::transpose).transpose()?;
        let names = ["bos_token", "eos_token"].map(|key| {
            settings[key].as_str().or(settings[key]["content"].as_str()).map(String::from)
        });
        let ends = keys.eos_token_id.iter().chain(&generation.eos_token_id);
        Ok(Self {
            checkpoint: checkpoint.name().to_string(),
            template: template.filter(|_| uses_template),
            settings: json!({ "bos_token": names[0], "eos_token": names[1] }).to_string(),
            names,
            start: keys.bos_token_id,
            ends: ends.flat_map(EndTokens::ids).copied().unique().collect(),
        })
    }

    /// What [`Self::read`] needs besides `config.json`.
    pub fn files(&self) -> Vec<(&'static str, &str)> {
        let template = self.template.as_deref().map(|text| (TEMPLATE_FILE, text));
        template.into_iter().chain([(SETTINGS_FILE, &*self.settings)]).collect()
    }

    pub fn frame(&self, vocabulary: &Vocabulary) -> Result<Frame> {
        let named_end = self.names[1].as_ref().and_then(|name| vocabulary.token_id(name).ok());
        let mut ends = self.ends.iter().copied().chain(named_end).collect_vec();
        let first_end = *ends.first().ok_or_else(|| {
            bad_input!("{} has no `eos_token_id` in `config.json`", self.checkpoint)
        })?;
        let line_end = vocabulary.encode("\n")?.pop().unwrap_or(first_end);
        let [prefix, mut suffix] = match &self.template {
            Some(template) => {
                let (around, end) = self.turns(template, vocabulary).map_err(|error| {
                    bad_input!(
                        "the chat template of {}: {error:#}; `encoder.chat = false` leaves it out",
                        self.checkpoint
                    )
                })?;
                ends.splice(0..0, end);
                around
            }
            None => {
                let [start, _] = around(&vocabulary.with_special_tokens()?, PLACEHOLDER, true)?;
                [start, Vec::new()]
            }
        };
        // Every segment needs a last token, and the answer one to start from.
        while suffix.len() < 2 {
            suffix.insert(0, line_end);
        }
        let answer = AnswerFrame {
            decoder_start: suffix.pop().unwrap_or(line_end),
            start: None,
            end: ends[0],
            other_ends: ends.into_iter().unique().skip(1).collect(),
            continues_input: true,
        };
        let (separator, answer) = (vec![line_end; 2], Some(answer));
        Ok(Frame { prefix, separator, suffix, token_types: None, anchor: Anchor::Last, answer })
    }

    /// The tokens before and after a user's message, and the special token after an answer.
    fn turns(
        &self,
        template: &str,
        vocabulary: &Vocabulary,
    ) -> Result<([Vec<u32>; 2], Option<u32>)> {
        let mut environment = Environment::new();
        environment
            .set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_fuel(Some(FUEL));
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| {
            Err::<(), _>(Error::new(ErrorKind::InvalidOperation, message))
        });
        environment.add_function("strftime_now", fixed_date);
        // transformers' own tag only marks the assistant's text.
        let source = regex::regex!(r"(\{%-?\s*(?:end)?)generation(\s*-?%\})")
            .replace_all(template, "${1}with${2}");
        let template = environment.template_from_str(&source).blame("it does not parse")?;
        let token = |name: &Option<String>, id: Option<u32>| {
            name.clone().or_else(|| vocabulary.token(id?)).unwrap_or_default()
        };
        let tokenizer = vocabulary.with_special_tokens()?;
        let render = |turns: &[(&str, &str)]| -> Result<_> {
            let messages =
                turns.iter().map(|(role, text)| json!({ "role": role, "content": text }));
            let text = template.render(context! {
                messages => Serde(messages.collect_vec()),
                add_generation_prompt => turns.len() == 1,
                enable_thinking => false,
                tools => (),
                documents => (),
                bos_token => token(&self.names[0], self.start),
                eos_token => token(&self.names[1], self.ends.first().copied()),
            });
            let text = text.map_err(|error| anyhow!("{error}"))?;
            around(&tokenizer, &text, false)
        };
        let [_, after_answer] = render(&[("user", "Why?"), ("assistant", PLACEHOLDER)])?;
        let end = after_answer.into_iter().find(|&id| vocabulary.is_special(id));
        Ok((render(&[("user", PLACEHOLDER)])?, end))
    }
}

/// The template in the checkpoint's own folder.
fn template_of(checkpoint: &Checkpoint) -> Result<Option<String>> {
    if let Some(path) = checkpoint.file(TEMPLATE_FILE)? {
        return files::read_text(&path).map(Some);
    }
    let settings = checkpoint.file(SETTINGS_FILE)?.map(|path| files::read_json::<Value>(&path));
    let settings = settings.transpose()?.unwrap_or_default();
    let template = match &settings["chat_template"] {
        Value::Array(named) => {
            named.iter().find(|it| it["name"] == "default").map(|it| &it["template"])
        }
        template => Some(template),
    };
    Ok(template.and_then(Value::as_str).map(String::from))
}

/// The date that Llama 3's templates fall back on. Today's would keep a run from repeating.
fn fixed_date(format: String) -> String {
    let parts = [
        ("%Y", "2024"),
        ("%m", "07"),
        ("%b", "Jul"),
        ("%B", "July"),
        ("%d", "26"),
        ("%H", "00"),
        ("%M", "00"),
    ];
    parts.into_iter().fold(format, |text, (code, value)| text.replace(code, value))
}

/// The ids before and after the placeholder in `text`. It is tokenised whole, since a part might
/// get a space of its own. With `is_framed`, the tokenizer adds the tokens that it gives any text.
fn around(tokenizer: &Tokenizer, text: &str, is_framed: bool) -> Result<[Vec<u32>; 2]> {
    let places = text.match_indices(PLACEHOLDER).map(|(start, _)| start);
    let start = places.exactly_one().ok().context("it must write each message once")?;
    let encoding = tokenizer.encode(text, is_framed).map_err(|error| anyhow!("{error}"))?;
    let (ids, offsets) = (encoding.get_ids(), encoding.get_offsets());
    // A space before the message belongs to its first word.
    let (start, end) = (text[..start].trim_end_matches(' ').len(), start + PLACEHOLDER.len());
    let is_within = |&(from, to): &(usize, usize)| to > start && from < end;
    let ends = offsets.iter().position(is_within).zip(offsets.iter().rposition(is_within));
    let (first, last) = ends.context("the tokenizer drops letters")?;
    Ok([ids[..first].to_vec(), ids[last + 1..].to_vec()])
}
