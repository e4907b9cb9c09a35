//! Figures 4, 6, 7 and 8 of "Document Structure in Long Document Transformers".

use itertools::Itertools;

use super::RenderedFigure;
use super::bars::{Bar, Bars};
use super::canvas::COLOURS;
use super::heatmap::{self, Heatmap};
use crate::Result;
use crate::data::dataset::Split;
use crate::experiment::report::correlation::{Cell, Correlations};
use crate::experiment::report::group::{self, Group};
use crate::experiment::report::statistics::{self, ALPHA, Correlation};
use crate::experiment::report::{mismatch, paper};

/// For each series, the figures that it has runs for.
pub(in crate::experiment::report) fn structure(
    groups: &[Group],
    correlated: &[Correlations],
) -> Result<Vec<RenderedFigure>> {
    let probed = group::without_rejected(groups).filter(|group| group.task() == paper::PROBING);
    let all_series = group::by(probed, Group::series);
    let mut figures = Vec::new();
    for (series, groups) in &all_series {
        let (controls, infused): (Vec<_>, Vec<_>) =
            groups.iter().partition(|group| group.recipe().is_control());
        figures.extend(figure_4(&series.title(), &controls)?);
        figures.extend(figure_6(&series.title(), &infused)?);
    }
    for series in correlated.iter().map(|own| own.series).unique() {
        let models = correlated.iter().filter(|own| own.series == series).collect_vec();
        figures.push(figure_7(&series.title(), &models)?);
    }
    for ((series, model), groups) in group::by(groups, |group| (group.series(), group.model())) {
        figures.extend(figure_8(&series.title(), model, &groups)?);
    }
    Ok(figures)
}

fn figure_4(series: &str, controls: &[&Group]) -> Result<Vec<RenderedFigure>> {
    let split = group::shown_split(controls, Split::Test);
    let accuracy = |group: &Group, probe: &str| {
        let scores = group.scores(split, probe);
        (!scores.is_empty()).then(|| (statistics::mean(&scores), statistics::std_dev(&scores)))
    };
    let figure = |bars| {
        let bars = Bars { axis: "accuracy (%)", top: Some(100.0), ..bars };
        let caption = format!(
            "Accuracy on the {split} split of the checkpoint as it is, of the same reading each node alone (atomic), and of random layers. Whiskers, if any, are the standard deviation over seeds."
        );
        bar_figure(
            4,
            format!("Probes and their controls ({series})"),
            caption,
            &bars,
            mismatches(controls, split),
        )
    };
    probe_bars(controls, split, accuracy).into_iter().map(figure).collect()
}

fn figure_6(series: &str, groups: &[&Group]) -> Result<Vec<RenderedFigure>> {
    let split = group::shown_split(groups, Split::Test);
    let is_vanilla = |group: &&Group| group.recipe().configuration() == Some(paper::VANILLA);
    let vanilla_of = |group: &Group| {
        group.nearest(
            groups.iter().copied().filter(is_vanilla).filter(|it| it.model() == group.model()),
        )
    };
    let infused = groups.iter().copied().filter(|it| !is_vanilla(it) && vanilla_of(it).is_some());
    let gain = |group: &Group, probe: &str| {
        let scores = [group, vanilla_of(group)?].map(|group| group.scores(split, probe));
        let [own, vanilla] = scores.map(|it| (!it.is_empty()).then(|| statistics::mean(&it)));
        Some((own? - vanilla?, None))
    };
    let figure = |bars| {
        let bars = Bars { axis: "gain in accuracy (points)", ..bars };
        let caption =
            format!("Mean accuracy on the {split} split, less that of the model's vanilla recipe.");
        bar_figure(
            6,
            format!("What infusion adds to the probes ({series})"),
            caption,
            &bars,
            mismatches(groups, split),
        )
    };
    probe_bars(&infused.collect_vec(), split, gain).into_iter().map(figure).collect()
}

/// A panel for each model, in as many charts as the colours require. `measure` gives a fraction
/// and its standard deviation.
fn probe_bars(
    groups: &[&Group],
    split: Split,
    measure: impl Fn(&Group, &str) -> Option<(f64, Option<f64>)>,
) -> Vec<Bars> {
    let probes = group::metrics(groups, split);
    let labels = groups.iter().map(|group| group.short_label()).unique().collect_vec();
    let chart = |legend: &[String]| {
        let bar = |(group, (category, probe)): (&&Group, (usize, &&str))| {
            let series_index = legend.iter().position(|label| *label == group.short_label())?;
            let (value, std_dev) = measure(group, probe)?;
            Some(Bar {
                category,
                series_index,
                value: 100.0 * value,
                std_dev: std_dev.map(|it| 100.0 * it),
            })
        };
        let models = group::by(groups.iter().copied(), Group::model).into_iter();
        let panels = models.map(|(model, groups)| {
            let bars = groups.iter().cartesian_product(probes.iter().enumerate()).filter_map(bar);
            (paper::display_name(model).to_owned(), bars.collect_vec())
        });
        Bars {
            categories: probes.iter().map(|probe| paper::display_name(probe).to_owned()).collect(),
            legend: legend.to_vec(),
            axis: "",
            top: None,
            panels: panels.filter(|(_, bars)| !bars.is_empty()).collect(),
        }
    };
    labels.chunks(COLOURS.len()).map(chart).filter(|bars| !bars.panels.is_empty()).collect()
}

fn bar_figure(
    number: u8,
    subject: String,
    caption: String,
    bars: &Bars,
    notes: Vec<String>,
) -> Result<RenderedFigure> {
    let (id, title) = (format!("figure-{number}"), format!("Figure {number}: {subject}"));
    Ok(RenderedFigure { id, title, caption, svg: bars.draw(!notes.is_empty())?, notes })
}

/// The mismatches within each model. Models have panels of their own, and so need not agree.
fn mismatches(groups: &[&Group], split: Split) -> Vec<String> {
    let models = group::by(groups.iter().copied(), Group::model);
    models.values().flat_map(|groups| mismatch::among(groups, split)).collect()
}

fn figure_7(series: &str, models: &[&Correlations]) -> Result<RenderedFigure> {
    let maps = models.iter().flat_map(|own| {
        [
            correlation_map(own, "a point for each run", |cell| cell.of_runs),
            correlation_map(own, "a point for each configuration", |cell| cell.of_means),
        ]
    });
    let notes = models.iter().flat_map(|own| own.mismatches.clone()).unique().collect_vec();
    Ok(RenderedFigure {
        id: "figure-7".to_owned(),
        title: format!("Figure 7: Probes against downstream tasks ({series})"),
        caption: "Pearson's r over a model's configurations; a star is p < 0.05, uncorrected, and a dash means that the scores do not vary. The left is the paper's way, which counts each probe's accuracy once for every seed and so overstates the evidence. The right takes the mean over seeds first.".to_owned(),
        svg: heatmap::draw(&maps.collect_vec(), !notes.is_empty())?,
        notes,
    })
}

fn correlation_map(
    own: &Correlations,
    points: &str,
    pick: fn(&Cell) -> Option<Correlation>,
) -> Heatmap {
    let probes = own.cells.iter().map(|cell| cell.probe).unique().collect_vec();
    let columns = own.cells.iter().unique_by(|cell| (cell.task, cell.metric)).collect_vec();
    let shade = |probe, column: &Cell| {
        let key = (probe, column.task, column.metric);
        match own.cells.iter().find(|it| (it.probe, it.task, it.metric) == key).and_then(pick) {
            Some(Correlation { r, p }) => {
                let digits = format!("{r:.2}").replace("-0.00", "0.00");
                (r, digits + if p < ALPHA { "*" } else { "" })
            }
            None => (0.0, "–".to_owned()),
        }
    };
    let label = |cell: &&Cell| {
        let task = if cell.task == paper::EVIDENCE_INFERENCE {
            "Evidence Inf."
        } else {
            paper::display_name(cell.task)
        };
        vec![
            task.to_owned(),
            paper::display_name(cell.metric).to_owned(),
            format!("({})", cell.split),
        ]
    };
    Heatmap {
        title: format!("{}: {points}", paper::display_name(own.model)),
        rows: probes.iter().map(|probe| paper::display_name(probe).to_owned()).collect(),
        columns: columns.iter().map(label).collect(),
        cells: probes
            .iter()
            .map(|&it| columns.iter().map(|cell| shade(it, cell)).collect())
            .collect(),
    }
}

fn figure_8(series: &str, model: &str, groups: &[&Group]) -> Result<Option<RenderedFigure>> {
    let maps = groups.iter().filter_map(|group| layer_map(group)).collect_vec();
    if maps.is_empty() {
        return Ok(None);
    }
    Ok(Some(RenderedFigure {
        id: format!("figure-8-{model}"),
        title: format!("Figure 8: The layers that probes use in {} ({series})", paper::display_name(model)),
        caption: "Each layer's share of a probe's mix, in percent and averaged over seeds. A column is a layer.".to_owned(),
        svg: heatmap::draw(&maps, false)?,
        notes: Vec::new(),
    }))
}

fn layer_map(group: &Group) -> Option<Heatmap> {
    let all = || group.runs.iter().flat_map(|run| &run.details.layer_weights);
    let layers = all().map(|(_, weights)| weights.len()).min().filter(|&layers| layers > 0)?;
    let probes = all().map(|(probe, _)| probe).unique().collect_vec();
    let largest = all().flat_map(|(_, weights)| weights).copied().fold(f64::MIN_POSITIVE, f64::max);
    let cell = |probe, layer: usize| {
        let shares = all().filter(|(name, _)| *name == probe).map(|(_, weights)| weights[layer]);
        let share = statistics::mean(&shares.collect_vec());
        (share / largest, format!("{:.0}", 100.0 * share))
    };
    Some(Heatmap {
        title: group.label(),
        rows: probes.iter().map(|probe| paper::display_name(probe).to_owned()).collect(),
        columns: (1..=layers).map(|layer| vec![layer.to_string()]).collect(),
        cells: probes
            .iter()
            .map(|&it| (0..layers).map(|layer| cell(it, layer)).collect())
            .collect(),
    })
}
