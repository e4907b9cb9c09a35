//! Data-parallel training: the transport that a host supplies, and summing gradients over it.

use std::cell::RefCell;
use std::rc::Rc;

use itertools::Itertools;
use tch::Tensor;

use crate::Result;
use crate::data::input::packs;
use crate::support::ranks::{self, Rank};

/// The fp32 values in a bucket: 25 MiB, as in PyTorch's `DistributedDataParallel`.
const BUCKET_VALUES: usize = 25 << 18;

/// The operations that ranks do together. Each returns when all ranks have called it.
pub trait Collectives {
    /// This process's place.
    fn rank(&self) -> Rank;

    /// The `bytes` of each rank, in order.
    fn all_gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>>;

    /// Replaces a contiguous fp32 tensor with its sum over all ranks.
    fn all_reduce(&self, tensor: &Tensor) -> Result<()>;
}

thread_local!(static TRANSPORT: RefCell<Option<Rc<dyn Collectives>>> = const { RefCell::new(None) });

/// Does `work` as one of the ranks of `transport`.
pub(crate) fn together(
    transport: Rc<dyn Collectives>,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let rank = transport.rank();
    TRANSPORT.set(Some(transport.clone()));
    let outcome = ranks::together(rank, Box::new(move |bytes| transport.all_gather(bytes)), work);
    TRANSPORT.set(None);
    outcome
}

/// Sums each of the contiguous `tensors` over the ranks, in place. Small ones go together.
pub(super) fn sum(tensors: &[Tensor]) -> Result<()> {
    let Some(transport) = TRANSPORT.with_borrow(Clone::clone) else { return Ok(()) };
    // A rank that has failed in this step says so here.
    ranks::wait()?;
    let _no_gradients = tch::no_grad_guard();
    for bucket in packs(tensors.iter().map(Tensor::numel), BUCKET_VALUES) {
        let parts = tensors[bucket].iter().map(|tensor| tensor.view(-1)).collect_vec();
        if let [only] = &parts[..] {
            transport.all_reduce(only).map_err(ranks::lose)?;
            continue;
        }
        // The other ranks are in the exchange already, and cannot be told of a failure.
        let all = Tensor::f_cat(&parts, 0).map_err(|error| ranks::lose(error.into()))?;
        transport.all_reduce(&all).map_err(ranks::lose)?;
        let sums = all.split_with_sizes(parts.iter().map(|it| it.numel() as i64).collect_vec(), 0);
        parts.into_iter().zip(sums).for_each(|(mut part, sum)| part.copy_(&sum));
    }
    Ok(())
}
