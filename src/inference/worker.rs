//! The thread that owns a model, since a model's tensors cannot be shared between threads.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use anyhow::Context;
use itertools::Itertools;

use crate::Result;
use crate::data::input::{InputBuilder, ModelInput, packs};
use crate::document::Document;
use crate::model::Model;
use crate::modules::backbone::EncoderOutput;
use crate::nn::libtorch;
use crate::support::error::Panicked;
use crate::task::prediction::Prediction;

/// The worker's stack size. It equals the main thread's, where `run` makes its predictions.
const STACK_BYTES: usize = 8 << 20;
/// Bounds the states that are held while the heads answer one request after another.
const MAX_BATCH_TOKENS: usize = 32_768;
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

enum Work {
    Predict(Box<Job>),
    Call(Box<dyn FnOnce(&Model) + Send>),
}

pub(super) struct Worker {
    /// Declared, and so dropped, before `_thread`: closing the queue ends the thread.
    queue: Sender<Work>,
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
        load: impl FnOnce() -> Result<Model> + Send + 'static,
    ) -> Result<(Self, Arc<InputBuilder>)> {
        let ((queue, jobs), (report, loaded)) = (mpsc::channel(), mpsc::channel());
        let work = move || match catch_panic(load) {
            Ok(model) => {
                report.send(Ok(model.inputs().clone())).ok();
                serve(model, &jobs);
            }
            Err(error) => drop(report.send(Err(error))),
        };
        let builder = thread::Builder::new().name("docstruct-model".into()).stack_size(STACK_BYTES);
        let thread = builder.spawn(work).context("cannot start a thread")?;
        let worker = Self { queue, _thread: JoinOnDrop(Some(thread)) };
        Ok((worker, loaded.recv().context(STOPPED)??))
    }

    /// Queues the request and waits for its response.
    pub fn predict(&self, request: Request) -> Result<Response> {
        let (reply, response) = mpsc::channel();
        self.queue.send(Work::Predict(Box::new((request, reply)))).ok().context(STOPPED)?;
        response.recv().context(STOPPED)?
    }

    /// Calls `work` on the model's thread, and waits for its result.
    pub fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Model) -> T + Send + 'static,
    ) -> Result<T> {
        let (reply, response) = mpsc::channel();
        let call = move |model: &Model| drop(reply.send(catch_panic(|| Ok(work(model)))));
        self.queue.send(Work::Call(Box::new(call))).ok().context(STOPPED)?;
        response.recv().context(STOPPED)?
    }
}

/// Answers requests until the queue is closed. Requests that arrive while the model is busy share
/// the backbone's next pass, so no request waits for a batch to fill.
fn serve(mut model: Model, jobs: &Receiver<Work>) {
    while let Ok(first) = jobs.recv() {
        let mut waiting = Vec::new();
        for work in [first].into_iter().chain(jobs.try_iter()) {
            match work {
                Work::Predict(job) => waiting.push(*job),
                Work::Call(call) => call(&model),
            }
        }
        let lengths = waiting.iter().map(|(request, _)| request.input.ids.len());
        for batch in packs(lengths, MAX_BATCH_TOKENS).into_iter().map(|batch| &waiting[batch]) {
            let mut outputs = encode_together(&model, batch).into_iter().flatten();
            for (request, reply) in batch {
                let output = outputs.next();
                reply.send(catch_panic(|| respond(&mut model, request, output))).ok();
            }
        }
    }
}

/// The backbone's output for each request, or `None` if each is to be encoded alone. That is so
/// after a failure too, so that only a request that fails on its own gets an error.
fn encode_together(model: &Model, batch: &[Job]) -> Option<Vec<EncoderOutput>> {
    if batch.len() == 1 {
        return None;
    }
    let inputs = batch.iter().map(|(request, _)| request.input.clone()).collect_vec();
    catch_panic(|| model.encode_together(&inputs)).ok()?
}

fn respond(
    model: &mut Model,
    request: &Request,
    output: Option<EncoderOutput>,
) -> Result<Response> {
    let Request { document, input, top_evidence } = request;
    model.top_evidence = *top_evidence;
    let (prediction, is_cut) = match output {
        Some(output) => model.predict_from(document, input, output)?,
        None => model.predict_with_cut(document, input)?,
    };
    Ok(Response { prediction, is_cut, evidence_threshold: model.evidence_threshold() })
}

/// Calls `work`, and turns a panic into a [`Panicked`] error without libtorch's stack trace.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|payload| Err(Panicked(libtorch::cause_of_panic(&*payload).into()).into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Purpose;
    use crate::task::prediction::Output;
    use crate::testing::{device, figure_1, tiny_blueprint};
    use crate::{Registry, Seed};

    /// The texts and the scores of a prediction.
    fn parts(prediction: Prediction) -> (Vec<String>, Vec<f64>) {
        let parts = prediction.into_values().flat_map(|output| match output {
            Output::Answers(all) => {
                all.into_iter().map(|it| (it.text, it.score.unwrap())).collect()
            }
            Output::Nodes(all) => all.iter().map(|(id, p)| (format!("{id:?}"), *p)).collect_vec(),
            other => panic!("{other:?}"),
        });
        parts.unzip()
    }

    #[test]
    fn requests_in_one_batch_get_what_they_get_alone_even_beside_one_that_fails() {
        let (document, registry) = (Arc::new(figure_1().0), Registry::builtin());
        for ((recipe, checkpoint), has_failure) in itertools::iproduct!(
            [
                ("led-emb-depth-tok-type", "led"),
                ("longt5-vanilla", "longt5-tglobal"),
                ("sdhg", "t5")
            ],
            [false, true]
        ) {
            let task = if recipe == "sdhg" { "conditionalqa" } else { "qasper" };
            let short = format!("tasks.{task}.heads.answer.max_tokens=4");
            let blueprint = tiny_blueprint(recipe, checkpoint, &[&short]);
            let mut model = blueprint.build(Purpose::Task(Seed(0)), device(), &registry).unwrap();
            let job = |number: usize| {
                let mut input =
                    model.input(&document, Some(&"Why? ".repeat(1 + 7 * number))).unwrap();
                if has_failure && number == 1 {
                    input.ids[0] = u32::MAX;
                }
                let (document, top_evidence) = (document.clone(), Some(1 + number));
                let (reply, response) = mpsc::channel();
                ((Request { document, input, top_evidence }, reply), response)
            };
            let (batch, responses): (Vec<Job>, Vec<_>) = (0..3).map(job).unzip();
            assert_eq!(encode_together(&model, &batch).is_some(), !has_failure);
            let alone = |(request, _): &Job| catch_panic(|| respond(&mut model, request, None));
            let alone = batch.iter().map(alone).collect_vec();

            let (queue, jobs) = mpsc::channel();
            batch.into_iter().for_each(|job| queue.send(Work::Predict(job.into())).unwrap());
            drop(queue);
            serve(model, &jobs);
            for (number, (response, alone)) in responses.iter().zip(alone).enumerate() {
                let response = response.recv().unwrap();
                if has_failure && number == 1 {
                    assert!(response.is_err_and(|error| error.is::<Panicked>()));
                    continue;
                }
                let [together, alone] = [response, alone].map(|it| parts(it.unwrap().prediction));
                assert_eq!(together.0, alone.0, "{recipe}");
                assert!(together.1.iter().zip(alone.1).all(|(a, b)| (a - b).abs() < 1e-5));
            }
        }
    }
}
