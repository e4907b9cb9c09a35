//! Pools the runs that differ only in their seed, and keeps all others apart.

use std::path::Path;

use itertools::Itertools;

use super::name::{self, RecipeName};
use super::paper;
use super::run::{FinishedRun, Settings};
use crate::Metrics;
use crate::data::dataset::Split;

/// The seeds of one configuration on one task.
pub(super) struct Group {
    /// At least one run, sorted by seed.
    pub runs: Vec<FinishedRun>,
    /// ` [<origin>]` if other groups have the same name, or else empty.
    tag: String,
    pub selection: Selection,
}

/// A group's outcome in the choice among the points of a grid.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Selection {
    /// The group was not part of a choice.
    None,
    Chosen,
    /// Another point is better on dev, so the group's test scores are hidden.
    Rejected,
}

/// The groups that share the papers' tables and figures: one profile, from one CSV file or from
/// run folders.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Series<'a> {
    csv_file: Option<&'a str>,
    pub profile: &'a str,
}

impl Series<'_> {
    pub fn title(&self) -> String {
        format!("{} {}", self.csv_file.unwrap_or("runs"), self.profile).trim_end().to_owned()
    }
}

impl Group {
    pub fn first(&self) -> &FinishedRun {
        &self.runs[0]
    }

    pub fn recipe(&self) -> &RecipeName {
        &self.first().recipe
    }

    pub fn model(&self) -> &str {
        &self.recipe().model
    }

    pub fn task(&self) -> &str {
        &self.first().task
    }

    pub fn series(&self) -> Series<'_> {
        Series { csv_file: self.first().csv_file.as_deref(), profile: self.recipe().profile() }
    }

    /// A name that is unique among the groups of the task.
    pub fn label(&self) -> String {
        format!("{}{}", self.recipe().full, self.tag)
    }

    /// A name that is unique among the groups of the task, series and model.
    pub fn short_label(&self) -> String {
        let recipe = self.recipe();
        let tag = if self.first().csv_file.is_some() { "" } else { &self.tag };
        format!("{}{}{tag}", recipe.configuration().unwrap_or(recipe.stem()), recipe.overrides())
    }

    /// Whether one of `names` is the group's full name, with all overrides.
    pub fn is_among(&self, names: &[String]) -> bool {
        names.contains(&self.label()) || names.contains(&self.recipe().full)
    }

    pub fn has(&self, split: Split) -> bool {
        self.shown(split).next().is_some()
    }

    /// The scores on `split` of each seed that has some, unless they are hidden.
    pub fn shown(&self, split: Split) -> impl Iterator<Item = &Metrics> {
        let is_shown = split != Split::Test || !self.is_rejected();
        self.runs.iter().filter(move |_| is_shown).filter_map(move |run| run.scores.get(&split))
    }

    pub fn is_shuffled(&self) -> bool {
        self.first().settings.as_ref().is_some_and(Settings::is_shuffled)
    }

    /// Whether the group differs from `other` only in that its structure is shuffled.
    pub fn is_control_for(&self, other: &Group) -> bool {
        let both = self.first().settings.as_ref().zip(other.first().settings.as_ref());
        both.is_some_and(|(own, other)| own.is_control_for(other))
    }

    pub fn is_rejected(&self) -> bool {
        self.selection == Selection::Rejected
    }

    /// The metric's value for each seed that has one.
    pub fn scores(&self, split: Split, metric: &str) -> Vec<f64> {
        self.shown(split).filter_map(|metrics| metrics.get(metric).copied()).collect()
    }

    /// The one of `candidates` that most likely belongs to the same experiment.
    pub fn nearest<'a>(&self, candidates: impl Iterator<Item = &'a Group>) -> Option<&'a Group> {
        let (recipe, run) = (self.recipe(), self.first());
        candidates.min_by_key(|other| {
            (
                other.model() != self.model(),
                other.recipe().profile() != recipe.profile(),
                other.first().csv_file.is_some() != run.csv_file.is_some(),
                other.recipe().settings().difference(&recipe.settings()).count(),
                recipe.settings().difference(&other.recipe().settings()).count(),
                std::cmp::Reverse(name::shared_start(&other.first().path, &run.path)),
            )
        })
    }

    /// Whether `run` differs from the group's runs in nothing but, perhaps, the seed.
    fn is_like(&self, run: &FinishedRun) -> bool {
        let own = self.first();
        (&own.recipe, &own.task) == (&run.recipe, &run.task)
            && own.settings == run.settings
            && (own.settings.is_some() || origin(own) == origin(run))
    }
}

/// The metrics that any of `groups` has, in the papers' order.
pub(super) fn metrics<'a>(groups: &[&'a Group], split: Split) -> Vec<&'a str> {
    let scores = groups.iter().flat_map(|group| group.shown(split));
    let names = scores.flat_map(|metrics| metrics.keys()).map(String::as_str);
    names.unique().sorted_by_key(|name| paper::order(name)).collect()
}

/// The groups without the grid points that lost on dev.
pub(super) fn without_rejected(groups: &[Group]) -> impl Iterator<Item = &Group> {
    groups.iter().filter(|group| !group.is_rejected())
}

/// `preferred`, unless more of `groups` have scores on the other split.
pub(super) fn shown_split(groups: &[&Group], preferred: Split) -> Split {
    let lacking = |split: &Split| groups.iter().filter(|group| !group.has(*split)).count();
    [preferred, Split::Dev, Split::Test].into_iter().min_by_key(lacking).unwrap_or(preferred)
}

/// Partitions `groups` by `key`, keeping the order in which keys and groups come.
pub(super) fn by<'a, K: std::hash::Hash + Eq>(
    groups: impl IntoIterator<Item = &'a Group>,
    key: impl Fn(&'a Group) -> K,
) -> indexmap::IndexMap<K, Vec<&'a Group>> {
    let mut sorted = indexmap::IndexMap::<_, Vec<_>>::new();
    groups.into_iter().for_each(|group| sorted.entry(key(group)).or_default().push(group));
    sorted
}

/// The groups come in the papers' order of tasks, models and configurations.
pub(super) fn pool(runs: Vec<FinishedRun>, warnings: &mut Vec<String>) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for run in runs {
        let alike = groups.iter().filter(|group| group.is_like(&run)).flat_map(|group| &group.runs);
        if let Some(twin) = { alike }.find(|it| it.seed == run.seed && it.scores == run.scores) {
            let (path, twin) = (run.path.display(), twin.path.display());
            warnings.push(format!("Counted once: {path} is the same run as {twin}."));
            continue;
        }
        let lacks_seed = |group: &Group| group.runs.iter().all(|other| other.seed != run.seed);
        match groups.iter_mut().find(|group| group.is_like(&run) && lacks_seed(group)) {
            Some(group) => group.runs.push(run),
            None => groups.push(Group {
                runs: vec![run],
                tag: String::new(),
                selection: Selection::None,
            }),
        }
    }
    let tags = groups.iter().map(|group| tag(group, &groups)).collect_vec();
    for (group, tag) in groups.iter_mut().zip(tags) {
        group.tag = tag.map(|tag| format!(" [{tag}]")).unwrap_or_default();
        // The report must not depend on the order of the inputs.
        group.runs.sort_by_key(|run| run.seed);
    }
    groups.sort_by_cached_key(|group| {
        let recipe = group.recipe();
        let configuration = recipe.configuration().unwrap_or(recipe.stem());
        let [task, model, configuration] =
            [group.task(), group.model(), configuration].map(paper::order);
        (
            task,
            group.first().csv_file.is_none(),
            model,
            recipe.profile().to_owned(),
            configuration,
            group.label(),
        )
    });
    warnings.extend(kept_apart(&groups));
    groups
}

/// A run's CSV file, or its recipe's folder.
fn origin(run: &FinishedRun) -> &Path {
    let folder = run.path.ancestors().nth(2).filter(|folder| folder.iter().next().is_some());
    folder.filter(|_| run.csv_file.is_none()).unwrap_or(&run.path)
}

/// What tells `group` from others of the same name. If a recipe needs tags in one task, it gets
/// them in all, so that its groups can share a row.
fn tag(group: &Group, all: &[Group]) -> Option<String> {
    let namesakes = all.iter().filter(|other| other.recipe().full == group.recipe().full);
    if let Some(file) = &group.first().csv_file {
        return (!namesakes.map(Group::task).all_unique()).then(|| file.clone());
    }
    let namesakes = namesakes.filter(|other| other.first().csv_file.is_none()).collect_vec();
    if namesakes.iter().map(|other| other.task()).all_unique() {
        return None;
    }
    let origins_suffice = namesakes.iter().map(|it| (it.task(), origin(it.first()))).all_unique();
    let (place, others): (fn(&FinishedRun) -> &Path, _) = if origins_suffice {
        (origin, namesakes)
    } else {
        (|run| &run.path, namesakes.into_iter().filter(|it| it.task() == group.task()).collect())
    };
    let places = others.iter().map(|other| place(other.first())).collect_vec();
    (places.len() > 1).then(|| name::distinctive_part(place(group.first()), &places))
}

/// Warnings that say why groups of one name were not pooled.
fn kept_apart(groups: &[Group]) -> Vec<String> {
    let mut warnings = Vec::new();
    for ((recipe, task), namesakes) in by(groups, |group| (&group.recipe().full, group.task())) {
        for (left, right) in namesakes.iter().map(|group| group.first()).tuple_windows() {
            let reason = match (&left.settings, &right.settings) {
                (Some(left), Some(right)) if left == right => {
                    "give other scores for the same seed".to_owned()
                }
                (Some(left), Some(right)) => {
                    format!("differ in {}", left.differences(right).join(", "))
                }
                _ => "are not known to share their data and settings".to_owned(),
            };
            let (left, right) = (left.path.display(), right.path.display());
            warnings
                .push(format!("Not pooled as {recipe} on {task}: {left} and {right} {reason}."));
        }
    }
    warnings
}
