//! A backbone with `encoder.learns = "nothing"`.

use super::{CHECKPOINTS, document, tiny};
use crate::model::is_task_parameter;

#[test]
fn a_frozen_backbone_has_no_dropout_and_no_gradient_but_passes_one_to_a_graph_module() {
    let sets = [
        "encoder={learns='nothing',dropout=0.5}",
        "graph.sections.dropout=0",
        "tasks.qasper.heads.evidence=false",
        "tasks.qasper.heads.answer.reads=['tokens','sections']",
        "tasks={qasper.pretrain=false,evidence-inference=false,probing=false}",
    ];
    for checkpoint in CHECKPOINTS {
        let (model, document) = (tiny(checkpoint, "qasper", &sets), document(3));
        let sample = model.sample(&document);
        for (seed, checkpointing) in [(1, false), (2, true)] {
            let (loss, gradients) = model.gradients(&sample, seed, checkpointing);
            assert!((loss - model.loss(&sample).unwrap()).abs() < 1e-5, "{checkpoint}");
            assert!(gradients.keys().all(|name| is_task_parameter(name)), "{checkpoint}");
            assert!(gradients.values().any(|it| it.abs().max().double_value(&[]) > 0.0));
        }
    }
}
