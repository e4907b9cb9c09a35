//! Several processes, the ranks, that do one run together.
//!
//! Every rank runs the same code on the same data. Only rank 0 writes, or decides by what is on
//! disk, and it does so in [`lead`]. A process that works alone is rank 0 of 1.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::fs::File;
use std::ops::Range;
use std::panic::Location;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, anyhow, ensure};
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::{BadInput, Result, bad_input};
use super::interrupt::Interrupted;
use super::lock;

/// A process's place among the ranks.
#[derive(Debug, Clone, Copy)]
pub struct Rank {
    /// From 0.
    pub index: usize,
    /// The number of ranks.
    pub count: usize,
    /// The index among the ranks on this machine, which chooses the GPU.
    pub local: usize,
}

/// Sends bytes to all ranks, and returns those of each rank in order.
type AllGather = dyn Fn(&[u8]) -> Result<Vec<Vec<u8>>>;

struct Group {
    rank: Rank,
    all_gather: Box<AllGather>,
    /// Set once a rank has failed. The others then exchange nothing more.
    is_broken: Cell<bool>,
}

thread_local!(static GROUP: RefCell<Option<Rc<Group>>> = const { RefCell::new(None) });

/// The error of an exchange that another rank did not come to.
#[derive(Debug, thiserror::Error)]
#[error("a rank was lost: {0}. The same command continues from the last saved state")]
pub(crate) struct Lost(String);

/// What a rank sends in an exchange. A failed rank sends its failure in place of its next value,
/// so that the others stop with its cause and do not wait.
#[derive(Serialize, Deserialize)]
enum Message {
    Value { place: String, json: String },
    Interrupted,
    BadInput(String),
    Failed(String),
}

fn with_group<T>(group: Option<Rc<Group>>, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Rc<Group>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            GROUP.set(self.0.take());
        }
    }
    let _restore = Restore(GROUP.replace(group));
    work()
}

fn group() -> Option<Rc<Group>> {
    GROUP.with_borrow(Clone::clone)
}

/// Does `work` on this thread as one of several ranks. It fails on all of them, or on none.
pub(crate) fn together(
    rank: Rank,
    all_gather: Box<AllGather>,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let group = Group { rank, all_gather, is_broken: Cell::new(false) };
    with_group(Some(Rc::new(group)), || work().inspect_err(leave).and_then(|()| wait()))
}

/// Does `work` as if there were no other ranks.
pub(crate) fn alone<T>(work: impl FnOnce() -> T) -> T {
    with_group(None, work)
}

/// `None` for a process that works alone.
pub(crate) fn own() -> Option<Rank> {
    group().map(|group| group.rank)
}

pub(crate) fn count() -> usize {
    own().map_or(1, |rank| rank.count)
}

pub(crate) fn is_first() -> bool {
    own().is_none_or(|rank| rank.index == 0)
}

/// Tells the other ranks that this one stops with `error`, unless they know.
pub(crate) fn leave(error: &anyhow::Error) {
    let Some(group) = group().filter(|group| !group.is_broken.replace(true)) else { return };
    let message = match error {
        _ if error.is::<Interrupted>() => Message::Interrupted,
        _ if error.is::<BadInput>() => Message::BadInput(format!("{error:#}")),
        _ => Message::Failed(format!("{error:#}")),
    };
    // If they are gone too, this rank's own error is still the one to report.
    drop(serde_json::to_vec(&message).map(|bytes| (group.all_gather)(&bytes)));
}

/// Turns a failure of the transport into [`Lost`].
pub(crate) fn lose(cause: anyhow::Error) -> anyhow::Error {
    group().inspect(|group| group.is_broken.set(true));
    Lost(format!("{cause:#}")).into()
}

/// The `value` of each rank, in order.
#[track_caller]
pub(crate) fn gather<T: Serialize + DeserializeOwned>(value: T) -> Result<Vec<T>> {
    let Some(group) = group() else { return Ok(vec![value]) };
    ensure!(!group.is_broken.get(), "the other ranks have stopped");
    let here = Location::caller().to_string();
    let own = Message::Value { place: here.clone(), json: serde_json::to_string(&value)? };
    let all = (group.all_gather)(&serde_json::to_vec(&own)?).map_err(lose)?;
    let read = |(rank, bytes): (usize, &Vec<u8>)| match serde_json::from_slice(bytes)? {
        Message::Value { place, json } => {
            ensure!(place == here, "rank {rank} is at {place}, and this one at {here}");
            serde_json::from_str(&json).with_context(|| format!("the result of rank {rank}"))
        }
        Message::Interrupted => Err(Interrupted.into()),
        Message::BadInput(cause) => Err(bad_input!("rank {rank}: {cause}")),
        Message::Failed(cause) => Err(anyhow!("rank {rank}: {cause}")),
    };
    all.iter()
        .enumerate()
        .map(read)
        .collect::<Result<_>>()
        .inspect_err(|_| group.is_broken.set(true))
}

/// Returns when all ranks have come here.
#[track_caller]
pub(crate) fn wait() -> Result<()> {
    gather(()).map(drop)
}

/// Rank 0 does `work` alone, once no rank reads any more what it may change. All get the result.
#[track_caller]
pub(crate) fn lead<T: Serialize + DeserializeOwned>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    wait()?;
    // A list, since JSON cannot tell `Some(())` from `None`.
    let own = if is_first() { vec![alone(work)?] } else { Vec::new() };
    gather(own)?.into_iter().flatten().next().context("rank 0 gave no result")
}

/// [`lead`] for something that only rank 0 gets, such as an open file.
#[track_caller]
pub(crate) fn hold<T>(open: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    let mut held = None;
    lead(|| open().map(|own| held = Some(own)))?;
    Ok(held)
}

/// [`lock::exclusive`], which rank 0 holds for all.
#[track_caller]
pub(crate) fn lock(folder: &Path) -> Result<Option<File>> {
    hold(|| lock::exclusive(folder))
}

/// Whether rank 0 finds the file.
#[track_caller]
pub(crate) fn exists(path: &Path) -> Result<bool> {
    lead(|| Ok(path.exists()))
}

/// This rank's part of `items`, in order. All parts have about the same sum of `tokens`.
pub(crate) fn share(items: Range<usize>, tokens: impl Fn(usize) -> usize) -> Vec<usize> {
    match own() {
        Some(Rank { index, count, .. }) => divide(items, tokens, count).swap_remove(index),
        None => items.collect(),
    }
}

/// Gives the longest item that is left to the part with the fewest tokens.
fn divide(items: Range<usize>, tokens: impl Fn(usize) -> usize, count: usize) -> Vec<Vec<usize>> {
    let mut parts = vec![(0, Vec::new()); count];
    for (Reverse(length), item) in items.map(|item| (Reverse(tokens(item)), item)).sorted() {
        if let Some((sum, own)) = parts.iter_mut().min_by_key(|(sum, own)| (*sum, own.len())) {
            *sum += length;
            own.push(item);
        }
    }
    parts.into_iter().map(|(_, own)| own.into_iter().sorted().collect()).collect()
}

/// The result of `compute` for each of `items`, of which each rank does its [`share`].
pub(crate) fn map<T: Serialize + DeserializeOwned>(
    items: Range<usize>,
    tokens: impl Fn(usize) -> usize,
    mut compute: impl FnMut(usize) -> Result<T>,
) -> Result<Vec<T>> {
    let own = share(items, tokens).into_iter().map(|item| Ok((item, compute(item)?)));
    let all = gather(own.collect::<Result<Vec<_>>>()?)?.into_iter().flatten();
    Ok(all.sorted_by_key(|(item, _)| *item).map(|(_, result)| result).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn one_long_example_weighs_as_much_as_three_short_ones() {
        let tokens = [10, 30, 10, 10];
        assert_eq!(divide(0..4, |item| tokens[item], 2), [vec![1], vec![0, 2, 3]]);
        assert_eq!(divide(1..2, |item| tokens[item], 3), [vec![1], vec![], vec![]]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded_cases(64))]

        #[test]
        fn each_item_has_one_rank_and_loads_differ_by_at_most_an_item(
            tokens in prop::collection::vec(0..500_usize, 1..40),
            count in 1..9_usize,
        ) {
            let parts = divide(0..tokens.len(), |item| tokens[item], count);
            prop_assert!(parts.concat().into_iter().sorted().eq(0..tokens.len()));
            let loads = parts.iter().map(|own| own.iter().map(|&item| tokens[item]).sum::<usize>());
            let (least, most) = loads.minmax().into_option().unwrap();
            prop_assert!(most - least <= *tokens.iter().max().unwrap());
        }
    }
}
