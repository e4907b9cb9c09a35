//! Each group's difference from its baseline, with an interval and a corrected test.

use std::ptr;

use itertools::Itertools;
use rayon::prelude::*;

use super::group::{self, Group, Selection};
use super::mismatch::{self, Mismatch};
use super::paper;
use super::significance::{self, Test};
use super::statistics::{self, ALPHA};
use crate::Result;
use crate::data::dataset::Split;
use crate::support::error::require;
use crate::support::wording::suggest;

/// All comparisons with one baseline on one task, which Holm's method corrects together.
pub(super) struct TestFamily<'a> {
    pub baseline: &'a Group,
    pub split: Split,
    pub comparisons: Vec<Comparison<'a>>,
    /// Whether the baseline is the shuffled twin of the one group that is compared with it.
    pub is_control: bool,
}

pub(super) struct Comparison<'a> {
    pub group: &'a Group,
    pub metric: &'a str,
    pub difference: f64,
    pub test: Option<Test>,
    /// The mismatches with the baseline, and last the reason if there is no test.
    pub remarks: Vec<String>,
}

impl Comparison<'_> {
    pub fn is_significant(&self) -> bool {
        self.test.as_ref().is_some_and(|test| test.corrected_p < ALPHA)
    }
}

/// The name of the group's baseline, if their difference is significant after correction.
pub(super) fn significant_against(
    families: &[TestFamily],
    group: &Group,
    split: Split,
    metric: &str,
) -> Option<String> {
    let is_own_finding =
        |it: &Comparison| ptr::eq(it.group, group) && it.metric == metric && it.is_significant();
    let mut on_split = families.iter().filter(|family| family.split == split && !family.is_control);
    Some(on_split.find(|family| family.comparisons.iter().any(is_own_finding))?.baseline.label())
}

/// `named` are the user's baselines, which replace the papers' in the tasks that they have.
pub(super) fn with_baselines<'a>(
    groups: &'a [Group],
    named: &[String],
    warnings: &mut Vec<String>,
) -> Result<Vec<TestFamily<'a>>> {
    for name in named {
        require!(
            groups.iter().any(|group| is_called(group, name)),
            "--baseline: no finished run is called `{name}`; {}",
            suggest(name, groups.iter().map(Group::label).unique())
        );
    }
    let tasks = group::by(groups, Group::task);
    Ok(tasks.iter().flat_map(|(task, peers)| on_task(task, peers, named, warnings)).collect())
}

fn on_task<'a>(
    task: &str,
    peers: &[&'a Group],
    named: &[String],
    warnings: &mut Vec<String>,
) -> Vec<TestFamily<'a>> {
    let mut compared: Vec<(&Group, Split, Vec<&Group>)> = Vec::new();
    let (mut alone, mut baselines) = (Vec::new(), Vec::new());
    let kept = || peers.iter().copied().filter(|peer| !peer.is_rejected());
    let twins = kept().cartesian_product(kept()).filter(|(twin, it)| twin.is_control_for(it));
    let twins = twins.collect_vec();
    for &group in peers {
        let baseline = baseline_of(group, peers, named);
        // Rejected grid points are compared only if the user named a grid point as the baseline.
        let is_named_point = |it: &Group| it.recipe().is_grid_point() && it.is_among(named);
        if group.is_rejected() && !baseline.is_some_and(is_named_point) {
            continue;
        }
        let with_shared_split = |baseline: &'a Group| {
            let mut splits = [Split::Test, Split::Dev].into_iter();
            Some((baseline, splits.find(|&split| group.has(split) && baseline.has(split))?))
        };
        match baseline.and_then(with_shared_split) {
            None if twins.iter().any(|it| ptr::eq(it.0, group) || ptr::eq(it.1, group)) => {}
            None => alone.push(group.label()),
            Some((baseline, _)) if ptr::eq(baseline, group) => baselines.push(group),
            Some((baseline, split)) => {
                let (own, other) = (group.recipe(), baseline.recipe());
                let is_tuned =
                    baseline.selection == Selection::Chosen && own.profile() == other.profile();
                if named.is_empty() && !is_tuned && !own.refines(other) {
                    warnings.push(format!(
                        "On {task}, {} is compared with {}, which has another profile or other overrides.",
                        group.label(), baseline.label()
                    ));
                }
                match compared.iter_mut().find(|it| ptr::eq(it.0, baseline) && it.1 == split) {
                    Some((_, _, others)) => others.push(group),
                    None => compared.push((baseline, split, vec![group])),
                }
            }
        }
    }
    if !alone.is_empty() && peers.iter().filter(|peer| !peer.is_rejected()).count() > 1 {
        warnings.push(format!(
            "No baseline to compare with on {task} for {}; name one with --baseline.",
            alone.join(", ")
        ));
    }
    let points = group::by(baselines, |group| (group.recipe().stem(), group.recipe().profile()));
    for points in points
        .values()
        .filter(|points| !points.iter().map(|it| it.recipe().overrides()).all_equal())
    {
        warnings.push(format!(
            "On {task}, {} are each a baseline, and so not compared with each other; name one in full with --baseline.",
            points.iter().map(|group| group.label()).join(" and ")
        ));
    }
    let families = compared
        .iter()
        .map(|(baseline, split, compared)| TestFamily::new(baseline, compared, *split));
    let mut families = families.collect_vec();
    for family in families.iter().filter(|family| family.tests().next().is_none()) {
        let reasons =
            family.comparisons.iter().filter_map(|it| it.remarks.last()).unique().join("; ");
        warnings.push(format!("No test on {task} against {}: {reasons}.", family.baseline.label()));
    }
    families.extend(twins.into_iter().map(|(twin, group)| {
        let split = group::shown_split(&[twin, group], Split::Test);
        TestFamily { is_control: true, ..TestFamily::new(twin, &[group], split) }
    }));
    families
}

fn is_called(group: &Group, name: &str) -> bool {
    let recipe = group.recipe();
    [recipe.stem(), recipe.without_overrides(), &recipe.full, &group.label()].contains(&name)
}

/// The group to compare `group` with, which for a baseline is the group itself.
fn baseline_of<'a>(group: &Group, peers: &[&'a Group], named: &[String]) -> Option<&'a Group> {
    let vanilla = if group.recipe().is_control() { paper::CONTROLS[0] } else { paper::VANILLA };
    let mut defaults = vec![format!("{}-{vanilla}", group.model()), paper::FID.to_owned()];
    // An ablation is compared with the full model.
    if group.recipe().stem().starts_with(&format!("{}-", paper::SDHG)) {
        defaults.insert(0, paper::SDHG.to_owned());
    }
    // The name `x@quick` means that very group if it exists, and else each point of its grid.
    let is_exact = |name: &String| peers.iter().any(|peer| peer.label() == *name);
    let is_named = |peer: &&Group| {
        let fits =
            |name| if is_exact(name) { peer.label() == *name } else { is_called(peer, name) };
        named.iter().any(fits)
    };
    // Runs on the same data come first, since others may be left over from older data.
    let nearest = |fits: &dyn Fn(&&Group) -> bool| {
        let all = peers.iter().copied().filter(|peer| !peer.is_rejected()).filter(fits);
        let is_alike = |peer: &&Group| {
            peer.model() == group.model() && mismatch::can_rank(group, peer, Split::Test)
        };
        group.nearest(all.clone().filter(is_alike)).or_else(|| group.nearest(all))
    };
    let by_default = |name: &String| nearest(&|peer| peer.recipe().stem() == name);
    nearest(&is_named).or_else(|| defaults.iter().find_map(by_default))
}

impl<'a> TestFamily<'a> {
    fn new(baseline: &'a Group, compared: &[&'a Group], split: Split) -> Self {
        let metrics = group::metrics(&[baseline], split);
        let pairs = compared.iter().copied().cartesian_product(metrics).collect_vec();
        let mut comparisons: Vec<_> = pairs
            .into_par_iter()
            .filter_map(|(group, metric)| compare(group, baseline, split, metric))
            .collect();
        let mut tests = comparisons.iter_mut().filter_map(|it| it.test.as_mut()).collect_vec();
        let corrected = statistics::holm(&tests.iter().map(|test| test.estimate.p()).collect_vec());
        tests.iter_mut().zip(corrected).for_each(|(test, p)| test.corrected_p = p);
        Self { baseline, split, comparisons, is_control: false }
    }

    pub fn tests(&self) -> impl Iterator<Item = &Test> {
        self.comparisons.iter().flat_map(|comparison| &comparison.test)
    }
}

fn compare<'a>(
    group: &'a Group,
    baseline: &Group,
    split: Split,
    metric: &'a str,
) -> Option<Comparison<'a>> {
    let (own, other) = (group.scores(split, metric), baseline.scores(split, metric));
    if own.is_empty() || other.is_empty() {
        return None;
    }
    let mut remarks =
        Mismatch::between(group, baseline, split).iter().map(Mismatch::to_string).collect_vec();
    let test = significance::test([group, baseline], split, metric);
    let test = test.map_err(|reason| remarks.push(reason)).ok();
    let difference = statistics::mean(&own) - statistics::mean(&other);
    Some(Comparison { group, metric, difference, test, remarks })
}
