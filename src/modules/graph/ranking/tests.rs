use super::neighbourhoods::row_of_label;
use super::*;
use crate::Seed;
use crate::data::input::NodeSpan;
use crate::document::DocumentBuilder;
use crate::nn::{Loader, Weights};
use crate::testing::device;

/// ```text
/// 0 Title   1 Results   2 p   3 li   4 li   5 Side effects   6 p   7 Methods   8 p
/// ```
/// The items lie under node 2, and node 5 under node 1. If `flat`, all lie under the root.
fn document(flat: bool) -> Document {
    let mut builder = DocumentBuilder::new("d", "Title");
    let mut nodes = vec![builder.root()];
    for (parent, kind, text) in [
        (0, "title", "3. Results"),
        (1, "p", "We found:"),
        (2, "li", "one"),
        (2, "li", "two"),
        (1, "title", "Side effects"),
        (5, "p", "None"),
        (0, "title", "Methods"),
        (7, "p", "We asked"),
    ] {
        nodes.push(builder.push(nodes[if flat { 0 } else { parent }], kind, text));
    }
    builder.finish().unwrap()
}

/// A token per node and no question. Paragraphs and items are candidates.
fn input(document: &Document) -> ModelInput {
    let span = |(row, &node): (usize, _)| NodeSpan {
        node,
        tokens: row..row + 1,
        anchor: row,
        is_candidate: ["p", "li"].contains(&document.node(node).kind()),
    };
    let nodes = document.reading_order().iter().enumerate().map(span).collect_vec();
    ModelInput { ids: vec![9; nodes.len()], nodes, ..ModelInput::default() }
}

/// A network that reads a score and a state of width 2.
fn network(neighbourhoods: fn(&Document, &ModelInput) -> Neighbourhoods) -> Network {
    let loader = Loader::new(Weights::default(), device(), Some(Seed(0)));
    let width = |name: &str| if name == TOKENS { 2 } else { 1 };
    Network::new(&loader.root(), &score_and_tokens(), width, neighbourhoods).unwrap()
}

/// The candidates' scores are 4, -2, 0, 2 and 6: their mean is 2 and their variance 8, so a z-score
/// is `(score - 2) / 3`.
const SCORES: [f32; 9] = [-7.0, 5.0, 4.0, -2.0, 0.0, -1.0, 2.0, 8.0, 6.0];

fn logits(network: &Network, document: &Document) -> Vec<f32> {
    // The first dimension is 3 or -3 in four nodes, so the variance is 4.
    let first = floats(&[0.0, 0.0, 3.0, -3.0, 3.0, 0.0, -3.0, 0.0, 0.0], device());
    let tokens = Tensor::stack(&[&first + 10.0, first.ones_like()], 1);
    let states = [floats(&SCORES, device()).unsqueeze(1), tokens];
    network.logits(&states, document, &input(document)).squeeze_dim(1).try_into().unwrap()
}

/// What `tree` adds to each candidate's score when the weight in `row` of one tensor is 1.
fn correction(tensor: fn(&Network) -> &Tensor, row: usize) -> Vec<f32> {
    let network = network(Neighbourhoods::in_tree);
    let _ = tensor(&network).detach().get(row as i64).fill_(1.0);
    let logits = logits(&network, &document(false));
    [2, 3, 4, 6, 8].map(|node| logits[node] - SCORES[node]).into()
}

#[track_caller]
fn assert_close(actual: &[f32], expected: &[f32]) {
    let is_close = actual.iter().zip_eq(expected).all(|(one, other)| (one - other).abs() < 1e-4);
    assert!(is_close, "{actual:?} is not {expected:?}");
}

#[test]
fn both_modules_start_from_exactly_the_scores_that_they_read() {
    for neighbourhoods in [Neighbourhoods::in_tree, Neighbourhoods::in_order] {
        assert_eq!(logits(&network(neighbourhoods), &document(false)), SCORES);
    }
}

#[test]
fn a_checkpoint_with_several_logits_gives_no_start() {
    let loader = Loader::new(Weights::default(), device(), Some(Seed(0)));
    let built = Network::new(&loader.root(), &score_and_tokens(), |_| 3, Neighbourhoods::in_tree);
    assert!(built.err().unwrap().to_string().contains("the checkpoint's head has 3"));
}

#[test]
fn each_message_of_the_tree_matches_a_hand_calculation() {
    // Each is a score minus the mean of 2, or 0 where no node sends.
    let expected: [[f32; 5]; 12] = [
        [2.0, -4.0, -2.0, 0.0, 4.0],                    // itself
        [0.0, 2.0, -4.0, -2.0, 0.0],                    // the previous candidate
        [-4.0, -2.0, 0.0, 4.0, 0.0],                    // the next
        [3.0, 2.0, 2.0, -3.0, 6.0],                     // its parent
        [-3.0, 0.0, 0.5, -2.0 / 3.0, -1.0],             // the means: of its neighbours
        [2.0, -3.0, -3.0, 0.0, 4.0],                    // siblings
        [-4.0 / 3.0, -4.0 / 3.0, -4.0 / 3.0, 0.0, 4.0], // section
        [-1.0, -1.0, -1.0, -1.0, 4.0],                  // top-level section
        [-2.0, 2.0, 4.0, 4.0, 0.0],                     // the maxima, likewise
        [2.0, -2.0, -2.0, 0.0, 4.0],
        [2.0, 2.0, 2.0, 0.0, 4.0],
        [2.0, 2.0, 2.0, 2.0, 4.0],
    ];
    for (source, expected) in expected.into_iter().enumerate() {
        let actual = correction(|it| &it.messages, source * CHANNELS as usize);
        assert_close(&actual, &expected.map(|difference| difference / 3.0));
    }
}

#[test]
fn states_features_and_labels_match_a_hand_calculation() {
    let gain = 2f32.exp() - 1.0;
    assert_close(
        &correction(|it| &it.states[0].1, 0),
        &[4.0, -2.0, 0.0, 2.0, 6.0].map(|it| it * gain),
    );
    assert_close(&correction(|it| &it.states[1].1, 0), &[4.5, -4.5, 4.5, -4.5, 0.0]);
    let positions = [-0.8, -0.4, 0.0, 0.4, 0.8].map(|it| it * 3f32.sqrt());
    assert_close(&correction(|it| &it.features, 0), &positions);

    let label = |label| correction(|it| &it.labels, row_of_label(label));
    // "Results" is both the nearest and the outermost heading of three nodes.
    assert_close(&label("results"), &[5.0, 5.0, 5.0, 2.5, 0.0]);
    assert_close(&label("effects"), &[0.0, 0.0, 0.0, 2.5 / 2f32.sqrt(), 0.0]);
    assert_close(&label("type li"), &[0.0, 1.25, 1.25, 0.0, 0.0]);
    assert_close(&label("depth 3"), &[1.25, 0.0, 0.0, 0.0, 1.25]);
    assert_close(&label("first true"), &[1.25, 1.25, 0.0, 1.25, 1.25]);
    // FNV-1a's published hash of "foobar" is 0xbf9cf968.
    assert_eq!(row_of_label("foobar"), (0xbf9c ^ 0xf968) % LABEL_ROWS);
}

#[test]
fn order_is_blind_to_the_tree_and_tree_is_not() {
    let sees_tree = |neighbourhoods| {
        let network: Network = network(neighbourhoods);
        let states = network.states.iter().map(|(_, weight)| weight);
        for weight in states.chain([&network.messages, &network.features, &network.labels]) {
            weight.detach().copy_(&Init::Normal(0.3).draw(&weight.size(), Seed(1)));
        }
        let [nested, flat] = [false, true].map(|flat| logits(&network, &document(flat)));
        assert_ne!(nested, SCORES);
        nested != flat
    };
    assert!(sees_tree(Neighbourhoods::in_tree));
    assert!(!sees_tree(Neighbourhoods::in_order));
}

#[test]
fn the_messages_of_many_siblings_are_linear_in_their_number() {
    let document = Document::of_paragraphs("d", &["text"; 2000]).unwrap();
    for neighbourhoods in [Neighbourhoods::in_tree, Neighbourhoods::in_order] {
        let members = neighbourhoods(&document, &input(&document)).bags.concat().len();
        assert!(members <= 8 * 2001, "{members}");
    }
}

#[test]
fn overlap_matches_a_hand_calculation() {
    // Lengths 4, 1 and 1, so the mean is 2. Token 1 is in one node of three and token 2 in two.
    let mut input = input(&Document::of_paragraphs("d", &["", ""]).unwrap());
    input.ids = vec![2, 1, 2, 1, 1, 2, 3, 2, 4];
    input.nodes.iter_mut().zip([3..7, 7..8, 8..9]).for_each(|(span, own)| span.tokens = own);
    assert_close(&overlap::with_question(&input), &[0.0; 3]);
    input.question = Some(0..3);
    let (one, two) = ((8.0f32 / 3.0).ln(), 1.6f32.ln());
    let expected = [one * 4.4 / 4.1 + two * 2.2 / 3.1, two * 2.2 / 1.75, 0.0];
    assert_close(&overlap::with_question(&input), &expected);
}
