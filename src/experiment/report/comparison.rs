//! Each group's difference from its baseline, with an interval and a corrected test.

use std::ptr;

use itertools::Itertools;
use rayon::prelude::*;

use super::group::{self, Group, Standing};
use super::mismatch::{self, Caveat};
use super::paper;
use super::significance::{self, Test};
use super::statistics::{self, ALPHA};
use crate::Result;
use crate::data::dataset::Split;
use crate::support::error::require;
use crate::support::wording::suggest;

/// All comparisons with one baseline on one task, which Holm's method corrects together.
pub(super) struct Family<'a> {
    pub baseline: &'a Group,
    pub split: Split,
    pub comparisons: Vec<Comparison<'a>>,
}

pub(super) struct Comparison<'a> {
    pub group: &'a Group,
    pub metric: &'a str,
    pub difference: f64,
    pub test: Option<Test>,
    /// Why it may mislead, and last why it has no test.
    pub remarks: Vec<String>,
}

impl Comparison<'_> {
    pub fn is_significant(&self) -> bool {
        self.test.as_ref().is_some_and(|test| test.corrected_p < ALPHA)
    }
}

/// The name of the group's baseline, if the score differs from its score after correction.
pub(super) fn stands_out_from(
    families: &[Family],
    group: &Group,
    split: Split,
    metric: &str,
) -> Option<String> {
    let stands_out =
        |it: &Comparison| ptr::eq(it.group, group) && it.metric == metric && it.is_significant();
    let mut on_split = families.iter().filter(|family| family.split == split);
    Some(on_split.find(|family| family.comparisons.iter().any(stands_out))?.baseline.label())
}

/// `named` are the user's baselines, which replace the papers' in the tasks that they have.
pub(super) fn with_baselines<'a>(
    groups: &'a [Group],
    named: &[String],
    warnings: &mut Vec<String>,
) -> Result<Vec<Family<'a>>> {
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
) -> Vec<Family<'a>> {
    let mut rivals: Vec<(&Group, Split, Vec<&Group>)> = Vec::new();
    let (mut alone, mut baselines) = (Vec::new(), Vec::new());
    for &group in peers {
        let baseline = baseline_of(group, peers, named);
        // Only a baseline that is itself a point gives a reason to look at every other point.
        let is_named_point = |it: &Group| it.recipe().is_grid_point() && it.is_among(named);
        if group.is_passed_over() && !baseline.is_some_and(is_named_point) {
            continue;
        }
        let with_shared_split = |baseline: &'a Group| {
            let mut splits = [Split::Test, Split::Dev].into_iter();
            Some((baseline, splits.find(|&split| group.has(split) && baseline.has(split))?))
        };
        match baseline.and_then(with_shared_split) {
            None => alone.push(group.label()),
            Some((baseline, _)) if ptr::eq(baseline, group) => baselines.push(group),
            Some((baseline, split)) => {
                let (own, other) = (group.recipe(), baseline.recipe());
                let is_tuned =
                    baseline.standing == Standing::Chosen && own.profile() == other.profile();
                if named.is_empty() && !is_tuned && !own.refines(other) {
                    warnings.push(format!(
                        "On {task}, {} is compared with {}, which has another profile or other overrides.",
                        group.label(), baseline.label()
                    ));
                }
                match rivals.iter_mut().find(|it| ptr::eq(it.0, baseline) && it.1 == split) {
                    Some((_, _, others)) => others.push(group),
                    None => rivals.push((baseline, split, vec![group])),
                }
            }
        }
    }
    if !alone.is_empty() && peers.iter().filter(|peer| !peer.is_passed_over()).count() > 1 {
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
    let families =
        rivals.iter().map(|(baseline, split, rivals)| Family::new(baseline, rivals, *split));
    let families = families.collect_vec();
    for family in families.iter().filter(|family| family.tests().next().is_none()) {
        let reasons =
            family.comparisons.iter().filter_map(|it| it.remarks.last()).unique().join("; ");
        warnings.push(format!("No test on {task} against {}: {reasons}.", family.baseline.label()));
    }
    families
}

fn is_called(group: &Group, name: &str) -> bool {
    let recipe = group.recipe();
    [recipe.stem(), recipe.without_overrides(), &recipe.full, &group.label()].contains(&name)
}

/// A baseline's own is itself.
fn baseline_of<'a>(group: &Group, peers: &[&'a Group], named: &[String]) -> Option<&'a Group> {
    let vanilla = if group.recipe().is_control() { paper::CONTROLS[0] } else { paper::VANILLA };
    let mut defaults = vec![format!("{}-{vanilla}", group.model()), paper::FID.to_owned()];
    // An ablation asks what it changes in the full model.
    if group.recipe().stem().starts_with(&format!("{}-", paper::SDHG)) {
        defaults.insert(0, paper::SDHG.to_owned());
    }
    // `x@quick` means just that if it exists, and else each of its grid's points.
    let is_exact = |name: &String| peers.iter().any(|peer| peer.label() == *name);
    let is_named = |peer: &&Group| {
        let fits =
            |name| if is_exact(name) { peer.label() == *name } else { is_called(peer, name) };
        named.iter().any(fits)
    };
    // Runs on the same data come first, since others may be left over from older data.
    let nearest = |fits: &dyn Fn(&&Group) -> bool| {
        let all = peers.iter().copied().filter(|peer| !peer.is_passed_over()).filter(fits);
        let is_alike = |peer: &&Group| {
            peer.model() == group.model() && mismatch::can_rank(group, peer, Split::Test)
        };
        group.nearest(all.clone().filter(is_alike)).or_else(|| group.nearest(all))
    };
    let by_default = |name: &String| nearest(&|peer| peer.recipe().stem() == name);
    nearest(&is_named).or_else(|| defaults.iter().find_map(by_default))
}

impl<'a> Family<'a> {
    fn new(baseline: &'a Group, rivals: &[&'a Group], split: Split) -> Self {
        let metrics = group::metrics(&[baseline], split);
        let pairs = rivals.iter().copied().cartesian_product(metrics).collect_vec();
        let mut comparisons: Vec<_> = pairs
            .into_par_iter()
            .filter_map(|(group, metric)| compare(group, baseline, split, metric))
            .collect();
        let mut tests = comparisons.iter_mut().filter_map(|it| it.test.as_mut()).collect_vec();
        let corrected = statistics::holm(&tests.iter().map(|test| test.estimate.p()).collect_vec());
        tests.iter_mut().zip(corrected).for_each(|(test, p)| test.corrected_p = p);
        Self { baseline, split, comparisons }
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
        Caveat::between(group, baseline, split).iter().map(Caveat::to_string).collect_vec();
    let test = significance::test([group, baseline], split, metric);
    let test = test.map_err(|reason| remarks.push(reason)).ok();
    let difference = statistics::mean(&own) - statistics::mean(&other);
    Some(Comparison { group, metric, difference, test, remarks })
}
