//! The layers of a recipe, lowest first: `extends`, the file, profiles, `--set`.

use std::path::Path;

use toml::de::DeValue;

use super::Overrides;
use super::problem::Problem;
use super::sources::{Place, ShippedKind, Source, Sources};
use super::tree::{Content, Item, Table};
use crate::Result;
use crate::support::error::bad_input;
use crate::support::limits;
use crate::support::wording::suggest;

pub(super) const EXTENDS_KEY: &str = "extends";
pub(super) const PROFILE_KEY: &str = "profile";

pub(crate) struct Layers {
    /// The file's settings, merged over those of every file that it extends.
    files: Item,
    profiles: Table,
    sets: Vec<Item>,
    /// Whether `--set` can restore a table that a lower layer removed with `false`.
    sets_revive: bool,
    own_source: usize,
}

impl Layers {
    /// Fails only if the file itself cannot be read. Other mistakes are collected as problems.
    pub fn read(
        file: &Path,
        overrides: &Overrides,
        sources: &mut Sources,
    ) -> Result<(Self, Vec<Problem>)> {
        let (caller, name) = (Source::of_flag("", String::new()), file.to_string_lossy());
        let missing = || {
            bad_input!(
                "no recipe `{name}`, as a file or among the shipped ones; {}",
                caller.suggest(&name, ShippedKind::Recipes)
            )
        };
        let own_source =
            sources.add(caller.open(&name, ShippedKind::Recipes)?.ok_or_else(missing)?);
        Ok(Self::of_source(own_source, overrides, sources))
    }

    pub fn of_source(
        own_source: usize,
        overrides: &Overrides,
        sources: &mut Sources,
    ) -> (Self, Vec<Problem>) {
        let (files, problems) = read_extended(own_source, ShippedKind::Recipes, sources);
        let mut reader =
            Reader { sources, kind: ShippedKind::Recipes, problems, files, extended: 0 };
        let profiles = reader.take_profiles(&overrides.profiles);
        let sets =
            overrides.sets.iter().filter_map(|assignment| reader.read_set(assignment)).collect();
        let layers = Self { files: reader.files, profiles, sets, sets_revive: true, own_source };
        (layers, reader.problems)
    }

    /// Puts a sweep's `overlays` below `--set`. In a sweep both apply to many recipes, so neither
    /// restores a table that a recipe removed with `false`.
    pub fn in_sweep(self, overlays: Vec<Item>) -> Self {
        Self { sets: [overlays, self.sets].concat(), sets_revive: false, ..self }
    }

    pub fn resolve(&self, profiles: &[String]) -> Item {
        let mut tree = self.files.clone();
        for profile in profiles.iter().filter_map(|name| self.profiles.get(name)) {
            tree.merge(profile.clone(), false);
        }
        for set in &self.sets {
            tree.merge(set.clone(), self.sets_revive);
        }
        tree
    }

    pub fn profile_names(&self) -> impl Iterator<Item = &String> {
        self.profiles.keys()
    }

    /// Whether `place` is in the part of `profile` that the file itself wrote.
    pub fn own_profile_wrote(&self, profile: &str, place: &Place) -> bool {
        place.source == self.own_source && self.profiles[profile].holds(place)
    }
}

/// Reads a file, merged over every file that it extends.
pub(crate) fn read_extended(
    source: usize,
    kind: ShippedKind,
    sources: &mut Sources,
) -> (Item, Vec<Problem>) {
    let mut reader = Reader {
        sources,
        kind,
        problems: Vec::new(),
        files: Item::empty_table(source),
        extended: 0,
    };
    reader.add_file(&[source]);
    (reader.files, reader.problems)
}

struct Reader<'a> {
    sources: &'a mut Sources,
    kind: ShippedKind,
    problems: Vec<Problem>,
    files: Item,
    /// How many `extends` entries have been followed. A file counts each time that it is named.
    extended: usize,
}

impl Reader<'_> {
    fn parse(&mut self, source: usize) -> Option<Item> {
        Item::parse(&self.sources.get(source).text, source)
            .map_err(|problem| self.problems.push(problem))
            .ok()
    }

    /// Merges the last source of the `extends` chain, after the files that this source extends.
    fn add_file(&mut self, chain: &[usize]) {
        let Some(mut tree) = self.parse(chain[chain.len() - 1]) else { return };
        let parents = match tree.take(EXTENDS_KEY) {
            Some(Item { content: Content::Array(items), .. }) => items,
            other => other.into_iter().collect(),
        };
        for parent in parents {
            if self.extended > limits::EXTENDED_FILES.most {
                break;
            }
            match self.open_parent(&parent, chain) {
                Ok(source) => self.add_file(&[chain, &[source]].concat()),
                Err(problem) => self.problems.push(problem),
            }
        }
        self.files.merge(tree, true);
    }

    fn open_parent(
        &mut self,
        entry: &Item,
        chain: &[usize],
    ) -> std::result::Result<usize, Problem> {
        let problem = |message: String, help: &str| Problem::new(message, &entry.place, help);
        self.extended += 1;
        if self.extended > limits::EXTENDED_FILES.most {
            let help = "name each file once, and merge files that always come together";
            return Err(problem(limits::EXTENDED_FILES.refusal(), help));
        }
        let (noun, example) = match self.kind {
            ShippedKind::Recipes => ("recipe", "led-vanilla"),
            ShippedKind::Sweeps => ("sweep", "structure"),
        };
        let Some(name) = entry.as_str() else {
            return Err(problem(
                format!("`extends` must be a {noun} or a list of {noun}s"),
                &format!("write `extends = \"{example}\"`"),
            ));
        };
        let child = self.sources.get(entry.place.source);
        let parent = child
            .open(name, self.kind)
            .map_err(|error| problem(format!("cannot read `{name}`"), &format!("{error:#}")))?
            .ok_or_else(|| {
                problem(
                    format!("no {noun} `{name}`, beside this file or among the shipped ones"),
                    &child.suggest(name, self.kind),
                )
            })?;
        if let Some(start) =
            chain.iter().position(|&source| self.sources.get(source).origin == parent.origin)
        {
            let names: Vec<_> = chain[start..]
                .iter()
                .map(|&source| self.sources.get(source).name.as_str())
                .collect();
            let message =
                format!("`extends` forms a cycle: {} -> {}", names.join(" -> "), names[0]);
            return Err(problem(
                message,
                "remove this entry, or move what the files share into another one",
            ));
        }
        Ok(self.sources.add(Source { extended_at: Some(entry.place.clone()), ..parent }))
    }

    fn take_profiles(&mut self, wanted: &[String]) -> Table {
        let mut is_table = |item: &Item| {
            if item.as_table().is_none() && !item.is_false() {
                let help = "write `[profile.NAME]` with keys under it, and choose it with `--profile NAME`";
                self.problems.push(Problem::new("a profile must be a table", &item.place, help));
            }
            item.as_table().is_some()
        };
        let all = self.files.take(PROFILE_KEY).filter(&mut is_table);
        let mut profiles = all.as_ref().and_then(Item::as_table).cloned().unwrap_or_default();
        profiles.retain(|_, profile| is_table(profile));
        if let Some((_, extra)) = profiles.get_index(limits::PROFILES.most) {
            let help = "a sweep's `grid` tries many values";
            self.problems.push(Problem::new(limits::PROFILES.refusal(), &extra.key_place, help));
            profiles.clear();
        }
        // A file that failed to load may define the profile, so its absence is no second error.
        if self.problems.is_empty() {
            for name in wanted.iter().filter(|name| !profiles.contains_key(*name)) {
                let place = self.flag_place("--profile", name);
                self.problems.push(Problem::new(
                    format!("unknown profile `{name}`"),
                    &place,
                    suggest(name, profiles.keys()),
                ));
            }
        }
        profiles
    }

    fn read_set(&mut self, assignment: &str) -> Option<Item> {
        let Some((key, value)) = assignment.split_once('=') else {
            let place = self.flag_place("--set", assignment);
            self.problems.push(Problem::new(
                "`--set` needs KEY=VALUE",
                &place,
                "for example `--set optimizer.lr=3e-5`",
            ));
            return None;
        };
        let quoted = toml::Value::from(value).to_string();
        let value = if DeValue::parse(value.trim()).is_ok() { value.trim() } else { &quoted };
        let source =
            self.sources.add(Source::of_flag("--set", format!("{} = {value}", key.trim())));
        self.parse(source)
    }

    fn flag_place(&mut self, flag: &str, text: &str) -> Place {
        Place {
            source: self.sources.add(Source::of_flag(flag, text.to_owned())),
            span: 0..text.len(),
        }
    }
}
