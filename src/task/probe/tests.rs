use std::cell::Cell;

use proptest::prelude::*;

use super::*;
use crate::document::DocumentBuilder;
use crate::testing::seeded_cases;

/// A tree in reading order, with each node's path of child indices from the root. Each step goes
/// up some levels, then adds a heading or a paragraph.
fn tree(steps: &[(usize, bool)]) -> (Document, Vec<Vec<usize>>) {
    let mut builder = DocumentBuilder::new("d", "title");
    let (mut open, mut paths) = (vec![(builder.root(), Vec::new(), 0)], vec![Vec::new()]);
    for &(up, is_heading) in steps {
        open.truncate(open.len().saturating_sub(up).max(1));
        let (parent, path, children) = open.last_mut().unwrap();
        paths.push([&path[..], &[*children]].concat());
        *children += 1;
        let node = builder.push(*parent, if is_heading { "title" } else { "p" }, "text");
        open.extend(is_heading.then(|| (node, paths[paths.len() - 1].clone(), 0)));
    }
    (builder.finish().unwrap(), paths)
}

/// Each probe's definition in terms of paths alone.
fn by_definition(name: &str, document: &Document, paths: &[Vec<usize>]) -> Vec<Candidate> {
    let nodes = document.reading_order().iter().copied().zip(paths).collect_vec();
    let parent = |path: &[usize]| path.split_last().map(|(_, rest)| rest.to_vec());
    let mut candidates = Vec::new();
    for &(a, path) in &nodes[1..] {
        let family = paths.iter().filter(|other| parent(other) == parent(path)).count();
        let label = match (name, path[path.len() - 1]) {
            ("node_type", _) if document.node(a).kind() == "p" => "paragraph",
            ("node_type", _) if path.len() == 1 => "section",
            ("node_type", _) => "subsection",
            ("position", 0) if family > 1 => "begin",
            ("position", index) if family > 1 && index == family - 1 => "end",
            ("position", _) if family > 1 => "inside",
            _ => continue,
        };
        candidates.push(Candidate::new([a], label));
    }
    for (&(a, first), &(b, second)) in
        nodes.iter().cartesian_product(&nodes).filter(|(a, b)| a != b)
    {
        let common = first.iter().zip(second).take_while(|(x, y)| x == y).count();
        let label = match name {
            "sibling" if a < b => (parent(first) == parent(second)).to_string(),
            "ancestor" => second.starts_with(first).to_string(),
            "parent_predecessor" if !second.is_empty() => {
                (parent(second).as_ref() == Some(first)).to_string()
            }
            "tree_depth" if first.is_empty() => second.len().to_string(),
            "structural" if a < b => (first.len() + second.len() - 2 * common).to_string(),
            _ => continue,
        };
        candidates.push(Candidate::new([a, b], label));
    }
    candidates
}

fn all_probes() -> Vec<(String, Box<dyn Probe>)> {
    let mut probes = Catalog::default();
    register(&mut probes).unwrap();
    probes.names().map(|name| (name.to_owned(), probes.build_default(name).unwrap())).collect()
}

proptest! {
    #![proptest_config(seeded_cases(60))]

    #[test]
    fn labels_follow_their_definitions_and_are_balanced(steps in prop::collection::vec((0usize..3, any::<bool>()), 0..25), seed: u64) {
        let (document, paths) = tree(&steps);
        for (name, probe) in all_probes() {
            let all = by_definition(&name, &document, &paths).into_iter().sorted().collect_vec();
            prop_assert_eq!(&probe.candidates(&document).into_iter().sorted().collect_vec(), &all, "{}", name);

            let mut listed = probe.shortlist(&document, seed);
            if probe.is_unordered() {
                listed.iter_mut().for_each(|candidate| candidate.nodes.sort());
            }
            prop_assert!(listed.iter().all(|candidate| all.contains(candidate)) && listed.iter().sorted().dedup().count() == listed.len(), "{}", name);
            for (label, count) in all.iter().map(|candidate| &candidate.label).counts() {
                let drawn = listed.iter().filter(|candidate| candidate.label == *label).count();
                prop_assert_eq!(drawn, count.min(2 * paths.len()), "{}", name);
            }

            let mut kept = balanced(&*probe, &document, |_| true, Seed(seed));
            prop_assert_eq!(&kept, &balanced(&*probe, &document, |_| true, Seed(seed)));
            if probe.is_unordered() {
                kept.iter_mut().for_each(|candidate| candidate.nodes.sort());
            }
            prop_assert!(kept.iter().all(|candidate| all.contains(candidate)) && kept.iter().sorted().dedup().count() == kept.len());
            let available = all.iter().map(|candidate| &candidate.label).counts();
            for label in available.keys() {
                let each = (paths.len() / available.len()).min(*available.values().min().unwrap());
                prop_assert_eq!(kept.iter().filter(|candidate| candidate.label == **label).count(), each);
            }
        }
    }
}

#[test]
fn unordered_pairs_come_both_ways_round() {
    let (document, _) = tree(&[(0, false); 60]);
    let kept = balanced(&tree_depth::TreeDepth {}, &document, |_| true, Seed(0));
    assert!(
        (15..45).contains(
            &kept.iter().filter(|candidate| candidate.nodes[0] == document.root()).count()
        )
    );
}

/// Sections of a heading and nine paragraphs.
fn sections(count: usize) -> Document {
    tree(&[&[(1, true)][..], &[(0, false); 9]].concat().repeat(count)).0
}

#[test]
fn ten_times_the_nodes_take_ten_times_the_candidates() {
    for (name, probe) in all_probes() {
        let [small, large] = [50, 500].map(|count| {
            let (document, nodes_seen) = (sections(count), Cell::new(0));
            let is_read = |node: &NodeId| {
                nodes_seen.set(nodes_seen.get() + 1);
                *node != document.root()
            };
            let kept = balanced(&*probe, &document, is_read, Seed(0));
            if ["sibling", "ancestor", "parent_predecessor"].contains(&name.as_str()) {
                assert_eq!(kept.len(), 10 * count, "{name}");
            }
            nodes_seen.get()
        });
        assert!(large < 11 * small, "{name}: {small} and {large}");
    }
}

#[test]
fn a_shortlist_favours_no_pair() {
    // Of the 1,275 pairs of 51 nodes, 5 * 36 paragraphs and 10 headings are siblings, and 102 are
    // drawn.
    let document = sections(5);
    let drawn = (0..400).flat_map(|seed| sibling::Sibling {}.shortlist(&document, seed));
    let counts = drawn.filter(|pair| pair.label == "true").map(|pair| pair.nodes).counts();
    assert_eq!(counts.len(), 190);
    // Binomial(400, 102/190) has a mean of 215 and a standard deviation of 10.
    assert!(counts.values().all(|count| (175..255).contains(count)));
}
