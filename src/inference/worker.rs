//! The thread that owns a model, since a model's tensors cannot be shared between threads.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use anyhow::Context;

use crate::data::input::{InputBuilder, ModelInput};
use crate::document::Document;
use crate::model::{Model, Purpose, SavedModel};
use crate::nn::libtorch;
use crate::support::error::Panicked;
use crate::task::prediction::Prediction;
use crate::{DeviceChoice, Registry, Result};

/// As much as a main thread has, on which a run makes the same predictions.
const STACK_BYTES: usize = 8 << 20;
const STOPPED: &str = "the model's thread has stopped";

pub(super) struct Request {
    pub document: Arc<Document>,
    pub input: ModelInput,
    pub top_evidence: Option<usize>,
}

pub(super) struct Response {
    pub prediction: Prediction,
    /// Whether a length limit cut any output short.
    pub is_cut: bool,
    pub evidence_threshold: Option<f64>,
}

type Job = (Request, Sender<Result<Response>>);

pub(super) struct Worker {
    /// Declared, and so dropped, before `_thread`: closing the queue ends the thread.
    queue: Sender<Job>,
    _thread: JoinOnDrop,
}

/// Makes sure that the model's memory is free once its last handle is gone.
struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        drop(self.0.take().map(JoinHandle::join));
    }
}

impl Worker {
    /// Loads the model on a new thread. Also returns the model's tokenizer, which any thread may
    /// use.
    pub fn start(
        saved: SavedModel,
        device: DeviceChoice,
        registry: &Registry,
    ) -> Result<(Self, Arc<InputBuilder>)> {
        let load = Box::new(move || {
            let blueprint = saved.blueprint(registry)?;
            let model = blueprint.build(Purpose::Saved, device.resolve()?, registry)?;
            Ok((model, blueprint.inputs.clone()))
        });
        let ((queue, jobs), (report, loaded)) = (mpsc::channel(), mpsc::channel());
        let work = move || match catch_panic(load) {
            Ok((model, inputs)) => {
                report.send(Ok(inputs)).ok();
                serve(model, &jobs);
            }
            Err(error) => drop(report.send(Err(error))),
        };
        let builder = thread::Builder::new().name("docstruct-model".into()).stack_size(STACK_BYTES);
        // SAFETY: only `load` borrows anything, and nothing that it returns has a lifetime. The
        // `recv` below returns only after `load` has been consumed.
        let thread = unsafe { builder.spawn_unchecked(work) }.context("cannot start a thread")?;
        let worker = Self { queue, _thread: JoinOnDrop(Some(thread)) };
        Ok((worker, loaded.recv().context(STOPPED)??))
    }

    /// Queues the request and waits for its response.
    pub fn predict(&self, request: Request) -> Result<Response> {
        let (reply, response) = mpsc::channel();
        self.queue.send((request, reply)).ok().context(STOPPED)?;
        response.recv().context(STOPPED)?
    }
}

/// Answers requests until the queue is closed.
fn serve(mut model: Model, jobs: &Receiver<Job>) {
    for (request, reply) in jobs {
        reply.send(catch_panic(|| respond(&mut model, &request))).ok();
    }
}

fn respond(model: &mut Model, request: &Request) -> Result<Response> {
    let Request { document, input, top_evidence } = request;
    model.top_evidence = *top_evidence;
    let (prediction, is_cut) = model.predict_with_cut(document, input)?;
    Ok(Response { prediction, is_cut, evidence_threshold: model.evidence_threshold() })
}

/// Calls `work`, and turns a panic into a [`Panicked`] error without libtorch's stack trace.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|payload| Err(Panicked(libtorch::cause_of_panic(&*payload).into()).into()))
}
