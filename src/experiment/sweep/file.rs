//! Reading a sweep file: its runs with their recipes resolved, or every mistake at its line.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;

use super::grid::{self, Point};
use super::groups::{entries, groups, without_overrides};
use super::settings::{Settings, Slurm};
use crate::component::schema_of;
use crate::experiment::run::stages::with_auxiliaries;
use crate::recipe::layers::{self, Layers};
use crate::recipe::problem::{self, Problem};
use crate::recipe::sources::{Origin, ShippedKind, Source, Sources};
use crate::recipe::tree::Item;
use crate::recipe::validate::validate;
use crate::support::error::bad_input;
use crate::support::limits::RUNS;
use crate::support::wording::suggest;
use crate::{BadInput, Overrides, Recipe, Registry, Result};

pub(crate) struct Sweep {
    /// `<file name>[@<profiles of the command line>]`
    pub name: String,
    pub slurm: Slurm,
    /// The processes of each job, which have a GPU each if there are GPUs.
    pub ranks: u8,
    pub(super) runs: Vec<SweepRun>,
}

pub(super) struct SweepRun {
    /// The recipe with only this task and seed, named `<file name>[@<profiles>][,<key>=<value>…]`.
    pub recipe: Recipe,
    pub task: String,
    pub seed: u64,
    /// For a point of a grid, the recipe's name without the point's values.
    pub grid: Option<String>,
}

impl Sweep {
    /// Loads a file, or a shipped sweep by name. The `overrides` go to each recipe.
    pub fn load(file: &Path, overrides: &Overrides, registry: &Registry) -> Result<Self> {
        let (caller, name) = (Source::of_flag("", String::new()), file.to_string_lossy());
        let missing = || {
            bad_input!(
                "no sweep `{name}`, as a file or among the shipped ones; {}",
                caller.suggest(&name, ShippedKind::Sweeps)
            )
        };
        let mut sources = Sources::default();
        let source = sources.add(caller.open(&name, ShippedKind::Sweeps)?.ok_or_else(missing)?);
        let (tree, problems) = layers::read_extended(source, ShippedKind::Sweeps, &mut sources);
        if ["encoder", "infusion"].iter().any(|key| tree.get(key).is_some()) {
            return Err(bad_input!("{name} is a recipe; `docstruct run` takes those"));
        }
        let mut reader = Reader { overrides, registry, sources, problems, runs: IndexMap::new() };
        let (slurm, ranks) = reader.read(&tree)?;
        if !reader.problems.is_empty() {
            return Err(BadInput(problem::render(reader.problems, &reader.sources)).into());
        }
        let runs = reader.runs.into_values().collect();
        Ok(Self { name: overrides.name_of(file), slurm, ranks, runs })
    }
}

struct Reader<'a> {
    overrides: &'a Overrides,
    registry: &'a Registry,
    sources: Sources,
    problems: Vec<Problem>,
    /// The runs, by what decides their folder: the recipe's name, the task and the seed.
    runs: IndexMap<(String, String, u64), SweepRun>,
}

impl Reader<'_> {
    fn read(&mut self, tree: &Item) -> Result<(Slurm, u8)> {
        let is_whole = self.problems.is_empty();
        let schema = schema_of::<Settings>();
        let mut outcome =
            validate(&without_overrides(tree), &schema, is_whole, &self.sources, self.registry);
        self.problems.append(&mut outcome.problems);
        let slurm: Option<Slurm> = serde_json::from_value(outcome.value["slurm"].take())?;
        let mut slurm = slurm.unwrap_or_default();
        let gpus: Option<u8> = serde_json::from_value(outcome.value["gpus"].take())?;
        let ranks = gpus.unwrap_or(slurm.gpus.max(1));
        slurm.gpus = if slurm.gpus == 0 { 0 } else { ranks };
        for (key, message, help) in slurm.mistakes() {
            let place = tree.place_of(&["slurm", key].map(String::from));
            self.problems.push(Problem::new(message, place, help));
        }

        let (has_mistakes, groups) = (!self.problems.is_empty(), groups(tree));
        if let Some(recipes) = tree.get("recipes").filter(|recipes| !recipes.is_false())
            && !groups
                .iter()
                .any(|group| group.get("recipes").is_some_and(|own| own.place == recipes.place))
        {
            self.problems.push(Problem::new(
                "these recipes would not run, since every group has its own",
                &recipes.key_place,
                "with groups, the top of the file only gives defaults; add an empty `[group.main]`",
            ));
        }
        for group in groups {
            if !entries(&group, "recipes").is_empty() {
                self.add_group(&group)?;
            } else if !has_mistakes {
                let help = "write `recipes = [\"led-vanilla\", \"led-tok-depth\"]`";
                self.problems.push(Problem::new("this needs `recipes`", &group.key_place, help));
            }
        }
        Ok((slurm, ranks))
    }

    fn add_group(&mut self, group: &Item) -> Result<()> {
        let points = match group.get("grid").filter(|grid| grid.as_table().is_some()) {
            Some(grid) => grid::points(grid, &self.sources, &mut self.problems),
            None => vec![Point::default()],
        };
        let recipes = entries(group, "recipes");
        let seeds = group.get("seeds").map_or(1, |seeds| seeds.as_list().len());
        if points.is_empty()
            || !self.has_room_for(recipes.len() * points.len() * seeds, recipes[0].1)
        {
            return Ok(());
        }
        let (mut own_tasks, mut is_whole) = (Vec::new(), true);
        let mut without_task = Vec::new();
        for (name, entry) in recipes {
            let Some(source) = self.open_recipe(name, entry) else {
                is_whole = false;
                continue;
            };
            let mut variants = HashMap::new();
            for point in &points {
                let Some(recipe) = self.resolve(name, source, group, point)? else {
                    is_whole = false;
                    continue;
                };
                self.check_differs(&recipe, group, &mut variants, entry)?;
                own_tasks.extend(recipe.settings.tasks.keys().cloned());
                if !self.add_runs(&recipe, group, point, entry)? {
                    without_task.push(Problem::new(
                        format!("`{}` has none of the tasks to run", recipe.name),
                        &entry.place,
                        "add one of its tasks to `tasks`, or move it to a `[group.NAME]`",
                    ));
                }
            }
        }
        let listed = entries(group, "tasks").into_iter();
        let unknown = listed.filter(|(task, _)| !own_tasks.iter().any(|own| own == task));
        let unknown = unknown
            .map(|(task, entry)| {
                let help = suggest(task, own_tasks.iter().unique());
                Problem::new(format!("no recipe here has a task `{task}`"), &entry.place, help)
            })
            .collect_vec();
        if is_whole {
            // A misspelt task is one mistake, however many recipes it leaves idle.
            self.problems.extend(if unknown.is_empty() { without_task } else { unknown });
        }
        Ok(())
    }

    fn has_room_for(&mut self, runs: usize, entry: &Item) -> bool {
        let has_room = self.runs.len() + runs <= RUNS.most;
        self.problems.extend((!has_room).then(|| grid::too_many_runs(&entry.place)));
        has_room
    }

    fn open_recipe(&mut self, name: &str, entry: &Item) -> Option<usize> {
        let sweep = self.sources.get(entry.place.source);
        let beside = match sweep.origin {
            Origin::Disk(_) => sweep.open(name, ShippedKind::Recipes),
            _ => Ok(None),
        };
        // A sweep may be named like one of its recipes, as `sdhg` is.
        let found = beside.map(|file| {
            file.filter(|file| file.origin != sweep.origin)
                .or_else(|| Source::shipped(name, Path::new("")))
        });
        let (message, help) = match found {
            Ok(Some(source)) => return Some(self.sources.add(source)),
            Ok(None) => (
                format!("no recipe `{name}`, beside this file or among the shipped ones"),
                sweep.suggest(name, ShippedKind::Recipes),
            ),
            Err(error) => (format!("cannot read `{name}`"), format!("{error:#}")),
        };
        self.problems.push(Problem::new(message, &entry.place, help));
        None
    }

    /// The recipe at one point of the grid, unless it has mistakes.
    fn resolve(
        &mut self,
        name: &str,
        source: usize,
        group: &Item,
        point: &Point,
    ) -> Result<Option<Recipe>> {
        let (layers, mut problems) = Layers::of_source(source, self.overrides, &mut self.sources);
        let set = group.get("set").filter(|set| set.as_table().is_some());
        let layers = layers.in_sweep(set.into_iter().chain(&point.overlays).cloned().collect());
        let own = entries(group, "profile");
        for (profile, entry) in own.iter().filter(|_| problems.is_empty()).collect_vec() {
            if !layers.profile_names().any(|known| known == profile) {
                let help = suggest(profile, layers.profile_names());
                let message = format!("unknown profile `{profile}`");
                problems.push(Problem::new(message, &entry.place, help));
            }
        }
        let own = own.iter().map(|(profile, _)| profile.to_string());
        let profiles = own.chain(self.overrides.profiles.iter().cloned()).unique().collect();
        let overrides = Overrides { profiles, ..Overrides::default() };
        let (file, sources) = (Path::new(name), &self.sources);
        let mut recipe =
            Recipe::resolve(file, &layers, &overrides, &mut problems, sources, self.registry)?;
        recipe.name += &point.label;

        let is_valid = problems.is_empty();
        // Many runs share a line, so each mistake is reported only for the first of them.
        let key = |problem: &Problem| (problem.message.clone(), sources.describe(&problem.place));
        let mut known: HashSet<_> = self.problems.iter().map(key).collect();
        for mut problem in problems {
            if known.insert(key(&problem)) {
                problem.note = Some(format!("found in `{}`", recipe.name));
                self.problems.push(problem);
            }
        }
        Ok(is_valid.then_some(recipe))
    }

    /// Refuses two grid points with the same settings for a task, which would look like a
    /// comparison.
    fn check_differs(
        &mut self,
        recipe: &Recipe,
        group: &Item,
        earlier: &mut HashMap<serde_json::Value, String>,
        entry: &Item,
    ) -> Result<()> {
        let (name, tasks) = (&recipe.name, wanted_tasks(recipe, group));
        let mut repeats = Vec::new();
        for task in &tasks {
            let own = recipe.of_task(task);
            let twin = earlier.insert(serde_json::to_value(&own.settings)?, name.clone());
            repeats.extend(twin.map(|twin| (task, twin)));
        }
        if let Some((task, twin)) = repeats.first() {
            self.problems.push(Problem::new(
                format!("`{twin}` and `{name}` have the same settings for `{task}`"),
                &entry.place,
                match repeats.len() < tasks.len() {
                    true => "list in `tasks` only those that the grid changes, and run the others in a `[group.NAME]`",
                    false => "the grid lists a value twice or changes no task that runs, or `--set` overrides it",
                },
            ));
        }
        Ok(())
    }

    /// Returns whether the recipe has any of the group's tasks.
    fn add_runs(
        &mut self,
        recipe: &Recipe,
        group: &Item,
        point: &Point,
        entry: &Item,
    ) -> Result<bool> {
        let tasks = wanted_tasks(recipe, group);
        let is_set_by_flag = |set: &String| set.split('=').next().map(str::trim) == Some("seeds");
        let seeds = match group.get("seeds").filter(|seeds| !seeds.is_false()) {
            Some(seeds) if !self.overrides.sets.iter().any(is_set_by_flag) => {
                seeds.as_list().iter().filter_map(Item::as_u64).collect()
            }
            _ => recipe.settings.seeds.clone(),
        };
        if !self.has_room_for(tasks.len() * seeds.len(), entry) {
            return Ok(true);
        }
        let complete = |&task: &&String| -> Result<_> {
            Ok((task.clone(), with_auxiliaries(recipe.clone(), task, self.registry)?))
        };
        let complete: Vec<_> = tasks.iter().map(complete).try_collect()?;
        for ((task, recipe), seed) in complete.iter().cartesian_product(seeds) {
            let own = recipe.of_run(task, seed);
            let settings = serde_json::to_value(&own.settings)?;
            let grid = recipe.name.strip_suffix(&point.label).filter(|_| !point.label.is_empty());
            let run =
                SweepRun { recipe: own, task: task.clone(), seed, grid: grid.map(String::from) };
            let kept = self.runs.entry((recipe.name.clone(), task.clone(), seed)).or_insert(run);
            if serde_json::to_value(&kept.recipe.settings)? != settings {
                self.problems.push(Problem::new(
                    format!("two different runs would be named `{}`", recipe.name),
                    &entry.place,
                    "a name shows the recipe's file, its profiles and the `grid`, but not `set`; put what differs in `grid`",
                ));
            }
        }
        Ok(!tasks.is_empty())
    }
}

/// The recipe's tasks that the group runs.
fn wanted_tasks<'a>(recipe: &'a Recipe, group: &Item) -> Vec<&'a String> {
    let listed = entries(group, "tasks");
    let is_wanted =
        |task: &&String| listed.is_empty() || listed.iter().any(|(name, _)| name == task);
    recipe.settings.tasks.keys().filter(is_wanted).collect()
}
