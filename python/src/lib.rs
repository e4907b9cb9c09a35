//! `docstruct._native`, on which the Python package builds its API. Structured values pass as JSON.

mod call;
mod dlpack;
mod ranks;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use docstruct::{
    BadInput, DeviceChoice, Overrides, Predictor, Recipe, Registry, Result, RunOptions, binding,
};
use pyo3::prelude::*;
use serde_json::{Map, Value, json};

use call::{call, call_unforked};

/// The arguments that choose and change a recipe, and the device.
#[derive(FromPyObject)]
struct Choices {
    profiles: Vec<String>,
    /// A JSON object from dotted keys to values.
    settings: String,
    device: String,
}

impl Choices {
    fn overrides(&self) -> Result<Overrides> {
        let mut overrides = Overrides::default();
        overrides.profiles.clone_from(&self.profiles);
        for (key, value) in serde_json::from_str::<Map<_, _>>(&self.settings)? {
            overrides.sets.push(binding::setting(&key, &value)?);
        }
        Ok(overrides)
    }

    fn device(&self) -> Result<DeviceChoice> {
        Ok(self.device.parse().map_err(|help| BadInput(format!("`device`: {help}")))?)
    }
}

#[pyclass(frozen)]
struct Document(Arc<docstruct::document::Document>);

#[pymethods]
impl Document {
    #[new]
    fn new(py: Python, path: PathBuf) -> PyResult<Self> {
        call(py, move || Ok(Self(Registry::builtin().formats.read(&path)?.into())))
    }

    fn rows(&self, py: Python) -> String {
        py.detach(|| {
            Value::from_iter(self.0.reading_order().iter().map(|&id| self.0.row(id))).to_string()
        })
    }

    fn itg(&self, py: Python) -> PyResult<String> {
        let document = self.0.clone();
        call(py, move || Ok(document.to_itg()?.to_string()))
    }

    fn outline(&self) -> String {
        self.0.outline()
    }
}

#[pyclass(frozen)]
struct Library(Arc<docstruct::Library>);

#[pymethods]
impl Library {
    #[new]
    fn new(
        py: Python,
        paths: Vec<PathBuf>,
        model: Option<PathBuf>,
        choices: Choices,
    ) -> PyResult<Self> {
        call_unforked(py, move || {
            let (registry, model) =
                (Registry::builtin(), model.unwrap_or(docstruct::Library::RECIPE.into()));
            let (overrides, device) = (choices.overrides()?, choices.device()?);
            let library = docstruct::Library::read(&paths, &registry)?;
            Ok(Self(library.answering_with(&model, &overrides, device, &registry)?.into()))
        })
    }

    fn ask(&self, py: Python, question: String, top: usize) -> PyResult<String> {
        let library = self.0.clone();
        call_unforked(py, move || Ok(serde_json::to_string(&library.ask(&question, top)?)?))
    }

    fn paths(&self) -> Vec<&str> {
        self.0.documents().iter().map(|document| document.id()).collect()
    }
}

#[pyclass(frozen)]
struct Model(Predictor);

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python, path: PathBuf, task: Option<String>, choices: Choices) -> PyResult<Self> {
        call_unforked(py, move || {
            let (overrides, device) = (choices.overrides()?, choices.device()?);
            Predictor::open_with(&path, &overrides, task.as_deref(), device, &Registry::builtin())
                .map(Self)
        })
    }

    fn predict(
        &self,
        py: Python,
        document: &Document,
        question: Option<String>,
        top: Option<usize>,
    ) -> PyResult<String> {
        let (model, document) = (self.0.clone(), document.0.clone());
        let model = top.into_iter().fold(model, Predictor::with_top_evidence);
        call_unforked(py, move || {
            Ok(serde_json::to_string(&model.predict(&document, question.as_deref())?)?)
        })
    }

    fn input(&self, py: Python, document: &Document, question: Option<String>) -> PyResult<String> {
        let (model, document) = (self.0.clone(), document.0.clone());
        call_unforked(py, move || {
            Ok(binding::input(&model, &document, question.as_deref())?.to_string())
        })
    }

    fn states<'py>(
        &self,
        py: Python<'py>,
        document: &Document,
        question: Option<String>,
    ) -> PyResult<(HashMap<String, Bound<'py, PyAny>>, String)> {
        let (model, document) = (self.0.clone(), document.0.clone());
        let (tensors, nodes) =
            call_unforked(py, move || binding::states(&model, &document, question.as_deref()))?;
        let shared = tensors.into_iter().map(|(name, it)| Ok((name, dlpack::to_python(py, &it)?)));
        Ok((shared.collect::<PyResult<_>>()?, nodes.to_string()))
    }
}

/// The flags of `docstruct run`.
#[derive(FromPyObject)]
struct Runs {
    tasks: Vec<String>,
    seeds: Vec<u64>,
    out: Option<PathBuf>,
    force: bool,
    replace_changed: bool,
}

/// Returns the scores, folder and protocol of each run. `data` has the JSON lines of each split.
#[pyfunction]
fn run(
    py: Python,
    recipe: PathBuf,
    runs: Runs,
    data: Option<BTreeMap<String, String>>,
    choices: Choices,
) -> PyResult<String> {
    call_unforked(py, move || {
        let (registry, mut overrides, mut options) =
            (Registry::builtin(), choices.overrides()?, RunOptions::default());
        if let Some(splits) = data {
            let sets = binding::settings_for_data(&recipe, &overrides, &runs.tasks, &splits)?;
            overrides.sets.splice(..0, sets);
        }
        (options.tasks, options.seeds, options.out) = (runs.tasks, runs.seeds, runs.out);
        (options.force, options.replace_changed) = (runs.force, runs.replace_changed);
        options.device = choices.device()?;
        let (recipe, mut all) = (Recipe::load(&recipe, &overrides, &registry)?, Vec::new());
        docstruct::run(&recipe, &options, &registry, |it| {
            all.push(json!({ "scores": it.scores, "folder": it.folder.to_string_lossy(), "protocol": it.protocol }));
            Ok(())
        })?;
        Ok(json!(all).to_string())
    })
}

#[pyfunction]
fn results(py: Python, folders: Vec<PathBuf>) -> PyResult<String> {
    call_unforked(py, move || Ok(json!(binding::results(&folders)?).to_string()))
}

#[pyfunction]
fn export_module(py: Python, model: PathBuf, out: PathBuf) -> PyResult<()> {
    call_unforked(py, move || binding::export_module(&model, &out, &Registry::builtin()))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Document, Library, Model, export_module, ranks::main, results, run};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
