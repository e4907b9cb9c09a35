//! The two sides of a comparison: finding their runs, and making sure that they are comparable.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rayon::prelude::*;
use serde_json::json;

use crate::data::dataset::{Example, Split};
use crate::experiment::report::group::{self, Group};
use crate::experiment::report::input;
use crate::experiment::report::mismatch::Mismatch;
use crate::experiment::run::{RunFolder, examples};
use crate::support::error::{bad_input, require};
use crate::support::files;
use crate::support::progress::note;
use crate::support::wording::{count, quoted, suggest};
use crate::task::{self, Record};
use crate::{Registry, Result};

/// One configuration's predictions.
pub(super) struct Side {
    pub name: String,
    /// The folder of the first seed, unless the side is a file of predictions.
    folder: Option<RunFolder>,
    /// Each seed's records, all in one order.
    pub seeds: Vec<Vec<Record>>,
}

/// Both sides, with their examples in the same order, and the split if any side is a run.
pub(super) fn read(
    paths: [&Path; 2],
    task: Option<&str>,
    split: Option<Split>,
    registry: &Registry,
) -> Result<([Side; 2], Option<Split>)> {
    let (a, b) = rayon::join(|| groups_in(paths[0]), || groups_in(paths[1]));
    let [a, b] = of_one_task([a?, b?], paths, task)?;
    let runs = || a.iter().chain(&b);
    let mut splits = split.map_or(vec![Split::Test, Split::Dev], |split| vec![split]).into_iter();
    let split = splits.find(|&split| runs().all(|group| group.has(split)));
    let split = split.ok_or_else(|| bad_input!("the two runs have no scores on the same split"))?;
    let read = |path, group| Side::read(path, group, split, registry);
    let mut sides = [read(paths[0], a.as_ref())?, read(paths[1], b.as_ref())?];
    let mismatches = a.as_ref().zip(b.as_ref()).map(|(a, b)| Mismatch::between(b, a, split));
    let (names, mismatches) = (paths.map(Path::display), mismatches.unwrap_or_default());
    let refusal = |cause| bad_input!("{} and {} cannot be compared: {cause}", names[0], names[1]);
    let [first, second] = &mut sides;
    let (order, others) = first.seeds.split_at_mut(1);
    for records in others.iter_mut().chain(&mut second.seeds) {
        align(&order[0], records).map_err(refusal)?;
    }
    for mismatch in mismatches {
        match mismatch {
            Mismatch::ScoredData(_) => {
                let cause = format!(
                    "their {split} examples have the same ids, but other documents or questions"
                );
                return Err(refusal(cause));
            }
            Mismatch::Scoring => return Err(refusal("their tasks score in different ways".into())),
            _ => note(format!("warning: B against A: {mismatch}")),
        }
    }
    Ok((sides, runs().next().map(|_| split)))
}

/// `None` for a file of predictions.
fn groups_in(path: &Path) -> Result<Option<Vec<Group>>> {
    if path.is_file() {
        return Ok(None);
    }
    let mut warnings = Vec::new();
    let mut runs = input::read(&[path.to_owned()], &mut warnings)?;
    runs.retain(|run| run.csv_file.is_none());
    warnings.iter().for_each(|warning| note(format!("warning: {warning}")));
    Ok(Some(group::pool(runs, &mut Vec::new())))
}

fn of_one_task(
    mut sides: [Option<Vec<Group>>; 2],
    paths: [&Path; 2],
    named: Option<&str>,
) -> Result<[Option<Group>; 2]> {
    let tasks =
        sides.iter().flatten().map(|all| all.iter().map(Group::task).unique().collect_vec());
    let tasks = tasks.collect_vec();
    let shared = tasks.iter().flatten().filter(|it| tasks.iter().all(|own| own.contains(it)));
    let shared = shared.unique().map(|&task| task.to_owned()).collect_vec();
    let task = match (named, &shared[..]) {
        (Some(name), _) if shared.iter().any(|task| task == name) => Some(name),
        (Some(name), _) => {
            return Err(bad_input!("not both have a task `{name}`; {}", suggest(name, &shared)));
        }
        (None, [only]) => Some(only.as_str()),
        // Two recipes may call the same task differently.
        (None, []) => None,
        (None, _) => {
            return Err(bad_input!("choose one of the tasks {} with `--task`", quoted(&shared)));
        }
    };
    let [a, b] = [0, 1].map(|side| {
        let Some(mut groups) = sides[side].take() else { return Ok(None) };
        groups.retain(|group| task.is_none_or(|task| group.task() == task));
        require!(
            groups.len() == 1,
            "{} holds {}, but a side is the seeds of one: {}",
            paths[side].display(),
            count(groups.len(), "configuration"),
            groups.iter().map(|group| group.first().path.display()).join(", ")
        );
        Ok(groups.pop())
    });
    Ok([a?, b?])
}

/// Puts `records` into the order of `model`, or says how their examples differ.
fn align(model: &[Record], records: &mut [Record]) -> std::result::Result<(), String> {
    let places: HashMap<_, _> = model.iter().map(|record| record.id.as_str()).zip(0..).collect();
    let own: HashSet<_> = records.iter().map(|record| record.id.as_str()).collect();
    if places.len() < model.len() || own.len() < records.len() {
        return Err("an example's id occurs twice; write one split with `evaluate --split`".into());
    }
    let only_a = model.iter().filter(|record| !own.contains(record.id.as_str())).collect_vec();
    let only_b = records.iter().filter(|it| !places.contains_key(it.id.as_str())).collect_vec();
    if let Some(first) = only_a.first().or(only_b.first()) {
        return Err(format!(
            "they are on different examples, as only the first has {} and only the second {}, such as `{}`",
            count(only_a.len(), "example"),
            only_b.len(),
            first.id
        ));
    }
    records.sort_by_cached_key::<usize, _>(|record| places[record.id.as_str()]);
    let differs = |(one, other): &(&Record, &Record)| {
        one.question != other.question || json!(one.grade.gold) != json!(other.grade.gold)
    };
    match model.par_iter().zip(&*records).find_first(differs) {
        Some((one, _)) => Err(format!(
            "they are on different examples, as `{}` has another question or other gold in each",
            one.id
        )),
        None => Ok(()),
    }
}

impl Side {
    fn read(path: &Path, group: Option<&Group>, split: Split, registry: &Registry) -> Result<Self> {
        let read = |path: PathBuf| files::read_json_lines(&path, Ok::<Record, _>);
        let is_graded = |records: &[Record]| records.iter().any(|it| it.grade.scores.is_some());
        let Some(group) = group else {
            let records = read(path.to_owned())?;
            require!(
                is_graded(&records),
                "{}: no line has `scores`; name a run's folder, or a file from `evaluate --predictions`",
                path.display()
            );
            return Ok(Self {
                name: path.display().to_string(),
                folder: None,
                seeds: vec![records],
            });
        };
        let folders = || group.runs.iter().map(|run| RunFolder::new(run.path.clone()));
        let mut seeds = Vec::new();
        for folder in folders() {
            let mut records = read(folder.predictions(split))?;
            // Earlier releases stored no gold with the predictions.
            if !is_graded(&records) {
                require!(
                    !folder.probe_weights().exists(),
                    "{} has probes, which `report` compares",
                    folder.path().display()
                );
                let (task, examples) = examples::scored_by(&folder, split, &records, registry)?;
                task::grade(&*task, &examples, &mut records)?;
            }
            seeds.push(records);
        }
        Ok(Self { name: group.label(), folder: folders().next(), seeds })
    }

    /// The example of each record, read again from the run's data.
    pub fn examples(&self, split: Split, registry: &Registry) -> Option<Result<Vec<Example>>> {
        Some(
            examples::scored_by(self.folder.as_ref()?, split, &self.seeds[0], registry)
                .map(|it| it.1),
        )
    }
}
