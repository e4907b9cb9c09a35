//! Arranges a question and tokenised nodes into segments, as the input's scope says.

use super::query::{Query, Side};
use super::words::Words;
use super::{
    Anchor, Frame, InputScope, Markers, ModelInput, NodeSpan, Opening, SectionSpan, Segment,
    UnknownText,
};
use crate::document::NodeId;

pub(super) struct TokenizedNode {
    pub node: NodeId,
    /// The node whose structure it is given, under the control `shuffled`.
    pub stand_in: Option<NodeId>,
    /// The heading of its section, or the root.
    pub heading: NodeId,
    /// Its marker and structural tokens, then its text. Never empty.
    pub ids: Vec<u32>,
    /// Where in `ids` the text starts.
    pub text_start: usize,
    /// What the `text` pathway writes at `text_start`.
    pub words: Words,
    /// For each `emb` table, the row for the node's first token and the row for its other tokens.
    pub rows: Vec<[u32; 2]>,
    pub is_candidate: bool,
    pub unknown: UnknownText,
}

/// What all inputs of a model have in common.
pub(super) struct Layout {
    pub scope: InputScope,
    pub frame: Frame,
    pub markers: Option<Markers>,
    pub max_tokens: usize,
    /// The number of `emb` tables.
    pub tables: usize,
    /// Whether a long question is truncated to make room for the text.
    pub truncates_question: bool,
}

impl Layout {
    /// The tokens of a segment that belong to neither its question nor its nodes.
    pub fn framing(&self) -> usize {
        // `[QUE]` and `[CON]` replace the separator.
        let between = self.markers.map_or(self.frame.separator.len(), |_| 2);
        self.frame.prefix.len() + between + self.frame.suffix.len()
    }

    /// The tokens of `query` to write before a text of `text` tokens. As with transformers'
    /// `longest_first`, the longer of the two is truncated, but not to less than half of the room.
    pub fn before<'q>(&self, query: &'q Query, text: usize) -> &'q [u32] {
        if !self.truncates_question || query.question != Some(Side::Before) {
            return &query.before;
        }
        let room = self.max_tokens.saturating_sub(self.framing() + query.after.len());
        let length = query.before.len();
        let half = if length > text { room.div_ceil(2) } else { room / 2 };
        &query.before[..length.min(room.saturating_sub(text).max(half))]
    }

    pub fn splice(&self, nodes: &[TokenizedNode], query: &Query) -> ModelInput {
        let input = ModelInput { signals: vec![Vec::new(); self.tables], ..ModelInput::default() };
        let length = |node: &TokenizedNode| node.ids.len() + node.words.all(Opening::Segment).len();
        let first_text = if self.scope == InputScope::Node { 1 } else { nodes.len() };
        let before = self.before(query, nodes.iter().take(first_text).map(length).sum());
        let mut writer = Writer { layout: self, query, before, input, start: 0 };
        writer.open_segment();
        for node in nodes {
            match self.scope {
                InputScope::Document => writer.push_or_cut(node),
                InputScope::Section => writer.push_in_chunks(node),
                InputScope::Node => {
                    writer.before = self.before(query, length(node));
                    writer.next_segment();
                    writer.push_or_cut(node);
                }
            }
        }
        writer.close_segment();
        writer.input.unknown = query.unknown + nodes.iter().map(|node| node.unknown).sum();
        writer.input
    }
}

struct Writer<'a> {
    layout: &'a Layout,
    query: &'a Query,
    /// What fits of `query.before` in the next segment to open.
    before: &'a [u32],
    input: ModelInput,
    /// Where the open segment starts.
    start: usize,
}

impl Writer<'_> {
    /// Writes `prefix question separator`, or with markers `prefix [QUE] question`.
    fn open_segment(&mut self) {
        let (Layout { frame, markers, .. }, input) = (self.layout, &mut self.input);
        self.start = input.ids.len();
        input.ids.extend(&frame.prefix);
        let (query, first) = (self.query, input.ids.len());
        if query.question == Some(Side::Before) {
            input.ids.extend(markers.map(|markers| markers.question));
            let start = input.ids.len();
            input.question.get_or_insert(start..start + self.before.len());
            // An empty question is represented by the token after it.
            let end = (start + self.before.len()).max(first + 1);
            input.question_anchors.push(frame.anchor.within(first..end));
        }
        input.ids.extend(self.before);
        input.question_cut = input.question_cut.max(query.before.len() - self.before.len());
        if query.is_separated && markers.is_none() {
            input.ids.extend(&frame.separator);
        }
        input.segments.push(Segment { tokens: 0, globals: input.ids.len() - self.start });
    }

    fn close_segment(&mut self) {
        let (frame, input) = (&self.layout.frame, &mut self.input);
        let (query, start) = (self.query, input.ids.len());
        input.ids.extend(&query.after);
        if query.question == Some(Side::After) {
            input.question.get_or_insert(start..input.ids.len());
            input.question_anchors.push(frame.anchor.within(start..input.ids.len().max(start + 1)));
        }
        input.ids.extend(&frame.suffix);
        input.signals.iter_mut().for_each(|rows| rows.resize(input.ids.len(), 0));
        let segment = input.segments.last_mut().expect("a segment is open");
        segment.tokens = input.ids.len() - self.start;
        if let Some([first, second]) = frame.token_types {
            input.token_types.resize(self.start + segment.globals, first);
            input.token_types.resize(input.ids.len(), query.question.map_or(first, |_| second));
        }
    }

    /// Starts a new segment, unless the open one has no nodes yet.
    fn next_segment(&mut self) {
        if self.has_nodes() {
            self.close_segment();
            self.open_segment();
        }
    }

    fn has_nodes(&self) -> bool {
        self.input.nodes.last().is_some_and(|span| span.tokens.start >= self.start)
    }

    fn opens_section(&self, node: &TokenizedNode) -> bool {
        let is_new_chunk = self.layout.scope == InputScope::Section && !self.has_nodes();
        is_new_chunk || self.input.sections.last().is_none_or(|last| last.heading != node.heading)
    }

    fn opening(&self, node: &TokenizedNode) -> Opening {
        match (self.has_nodes(), self.opens_section(node)) {
            (false, _) => Opening::Segment,
            (true, true) => Opening::Section,
            (true, false) => Opening::Nothing,
        }
    }

    /// The `[CON]` that would come before `node`.
    fn context_marker(&self, node: &TokenizedNode) -> Option<u32> {
        let markers = self.layout.markers.filter(|_| self.opens_section(node) || !self.has_nodes());
        markers.map(|markers| markers.context)
    }

    /// How many of the node's tokens fit before the tokens that close the segment.
    fn room_for(&self, node: &TokenizedNode) -> usize {
        let used = self.input.ids.len() - self.start + self.context_marker(node).iter().len();
        let closing = self.query.after.len() + self.layout.frame.suffix.len();
        self.layout.max_tokens.saturating_sub(used + closing)
    }

    /// The words to write before the node's text, and how many tokens of text fit after them.
    fn words_and_room<'n>(&self, node: &'n TokenizedNode) -> (&'n [u32], usize) {
        let room = self.room_for(node).saturating_sub(node.text_start);
        let words = node.words.within(self.opening(node), room, node.ids.len() - node.text_start);
        (words, room - words.len())
    }

    fn push_or_cut(&mut self, node: &TokenizedNode) {
        let is_past_cut = self.layout.scope == InputScope::Document && self.input.cut.nodes > 0;
        let (words, _) = self.words_and_room(node);
        let room = if is_past_cut { 0 } else { self.room_for(node) - words.len() };
        let kept = node.ids.len().min(room);
        self.input.cut.tokens += node.ids.len() - kept;
        if kept < node.ids.len() {
            self.input.cut.nodes += 1;
            self.input.cut_nodes.push(node.node);
        }
        if kept > 0 {
            let (structure, text) = node.ids[..kept].split_at(node.text_start.min(kept));
            self.push(node, [structure, words, text], false);
        }
    }

    /// Adds a node in section scope. If it does not fit, it starts the section's next chunk. Only a
    /// node longer than a whole chunk is split, and each piece repeats its structural tokens and words.
    fn push_in_chunks(&mut self, node: &TokenizedNode) {
        let length = node.ids.len() + node.words.all(self.opening(node)).len();
        if self.opens_section(node) || self.room_for(node) < length {
            self.next_segment();
        }
        let (structure, text) = node.ids.split_at(node.text_start);
        let (words, room) = self.words_and_room(node);
        if text.len() <= room {
            return self.push(node, [structure, words, text], false);
        }
        for (index, piece) in text.chunks(room).enumerate() {
            self.next_segment();
            self.push(node, [structure, words, piece], index > 0);
        }
    }

    /// `parts` are the node's structural tokens, its words and its text.
    fn push(&mut self, node: &TokenizedNode, parts: [&[u32]; 3], is_continuation: bool) {
        let (opens_section, marker) = (self.opens_section(node), self.context_marker(node));
        let (input, scope, rule) = (&mut self.input, self.layout.scope, self.layout.frame.anchor);
        let class_token =
            (rule == Anchor::Class && scope != InputScope::Document).then_some(self.start);
        if opens_section {
            let nodes = input.nodes.len()..input.nodes.len();
            let anchor = class_token.unwrap_or(input.ids.len());
            input.sections.push(SectionSpan { heading: node.heading, anchor, nodes });
        }
        input.ids.extend(marker);
        let start = input.ids.len();
        input.ids.extend(parts.into_iter().flatten());
        let (tokens, words) = (start..input.ids.len(), start + parts[0].len());
        input.words.push(words..words + parts[1].len());
        for (rows, &[first, others]) in input.signals.iter_mut().zip(&node.rows) {
            rows.resize(tokens.start, 0);
            rows.push(first);
            rows.resize(tokens.end, others);
        }
        let is_candidate = node.is_candidate && !is_continuation;
        let section = input.sections.last_mut().expect("a section is open");
        section.nodes.end += 1;
        section.anchor = rule.within(section.anchor..tokens.end);
        let anchor = class_token
            .filter(|_| scope == InputScope::Node)
            .unwrap_or(rule.within(tokens.clone()));
        input.stand_ins.extend(node.stand_in);
        input.nodes.push(NodeSpan { node: node.node, tokens, anchor, is_candidate });
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::prelude::*;

    use super::*;
    use crate::document::Document;
    use crate::testing::seeded_cases;

    const END: u32 = 1;
    const MARKERS: Markers = Markers { question: 2, context: 3, node: 4 };
    const FIRST_WORD: u32 = 100;

    /// Nodes of these lengths, some opening a section. Their text counts up from [`FIRST_WORD`].
    fn nodes(shapes: &[(usize, bool)], has_markers: bool) -> Vec<TokenizedNode> {
        let document = Document::of_paragraphs("d", &vec![""; shapes.len()]).unwrap();
        let (mut words, mut heading) = (FIRST_WORD.., document.root());
        let node = |(&node, &(length, is_heading)): (&NodeId, &(usize, bool))| {
            heading = if is_heading { node } else { heading };
            let ids =
                has_markers.then_some(MARKERS.node).into_iter().chain(words.by_ref().take(length));
            TokenizedNode {
                node,
                stand_in: None,
                heading,
                ids: ids.collect(),
                text_start: has_markers.into(),
                words: Words::default(),
                rows: vec![[1, 2]],
                is_candidate: true,
                unknown: UnknownText::default(),
            }
        };
        document.reading_order()[1..].iter().zip(shapes).map(node).collect()
    }

    fn layout(scope: InputScope, has_markers: bool, max_tokens: usize) -> Layout {
        let frame = Frame { separator: vec![END], suffix: vec![END], ..Frame::default() };
        Layout {
            scope,
            frame,
            markers: has_markers.then_some(MARKERS),
            max_tokens,
            tables: 1,
            truncates_question: false,
        }
    }

    /// The anchors of the question's copies, of the nodes and of the sections.
    fn anchors(input: &ModelInput) -> [Vec<usize>; 3] {
        [
            input.question_anchors.clone(),
            input.nodes.iter().map(|span| span.anchor).collect(),
            input.sections.iter().map(|section| section.anchor).collect(),
        ]
    }

    #[test]
    fn a_cross_encoders_pairs_have_token_types_and_their_class_token_as_anchor() {
        let nodes = nodes(&[(1, true), (2, false)], false);
        let splice = |scope, query: Query| {
            let mut layout = layout(scope, false, 99);
            (layout.frame.prefix, layout.frame.token_types) = (vec![7], Some([0, 1]));
            layout.frame.anchor = Anchor::Class;
            layout.splice(&nodes, &query)
        };
        let pairs = splice(InputScope::Node, Query::of_ids(vec![9]));
        assert_eq!(pairs.ids, [7, 9, END, 100, END, 7, 9, END, 101, 102, END]);
        assert_eq!(pairs.token_types, [0, 0, 0, 1, 1, 0, 0, 0, 1, 1, 1]);
        assert_eq!(anchors(&pairs), [vec![1, 6], vec![0, 5], vec![0]]);
        assert_eq!(
            anchors(&splice(InputScope::Section, Query::default())),
            [vec![], vec![1, 2], vec![0]]
        );
        let whole = splice(InputScope::Document, Query::default());
        assert_eq!(whole.token_types, [0; 5]);
        assert_eq!(anchors(&whole), [vec![], vec![1, 2], vec![1]]);
    }

    #[test]
    fn a_chat_template_survives_truncation_and_its_anchors_are_last_tokens() {
        let mut layout = layout(InputScope::Document, false, 12);
        layout.frame = Frame {
            prefix: vec![10, 11],
            separator: vec![12],
            suffix: vec![13, 14, 15],
            anchor: Anchor::Last,
            ..Frame::default()
        };
        let input =
            layout.splice(&nodes(&[(2, true), (5, false)], false), &Query::of_ids(vec![8, 9]));
        assert_eq!(input.ids, [10, 11, 8, 9, 12, 100, 101, 102, 103, 13, 14, 15]);
        assert_eq!((layout.framing(), input.cut.tokens), (6, 3));
        assert_eq!(anchors(&input), [vec![3], vec![6, 8], vec![8]]);
    }

    #[test]
    fn a_node_moves_to_the_next_chunk_whole_unless_no_chunk_could_hold_it() {
        let nodes = nodes(&[(1, true), (3, false), (5, false), (1, true)], true);
        let input = layout(InputScope::Section, true, 9).splice(&nodes, &Query::of_ids(vec![9]));
        assert_eq!(
            input.ids.split(|&id| id == END).collect_vec(),
            [
                &[2, 9, 3, 4, 100][..],
                &[2, 9, 3, 4, 101, 102, 103],
                &[2, 9, 3, 4, 104, 105, 106, 107],
                &[2, 9, 3, 4, 108],
                &[2, 9, 3, 4, 109],
                &[]
            ]
        );
        let whole = layout(InputScope::Document, true, 99).splice(&nodes, &Query::of_ids(vec![9]));
        assert_eq!(
            whole.ids,
            [2, 9, 3, 4, 100, 4, 101, 102, 103, 4, 104, 105, 106, 107, 108, 3, 4, 109, END]
        );
        assert_eq!(whole.sections.iter().map(|section| section.anchor).collect_vec(), [2, 15]);
    }

    proptest! {
        #![proptest_config(seeded_cases(300))]

        #[test]
        fn every_token_is_kept_in_order_or_counted_as_cut(
            shapes in prop::collection::vec((1..30usize, any::<bool>()), 0..10),
            scope in prop::sample::select(vec![InputScope::Document, InputScope::Section, InputScope::Node]),
            has_markers: bool,
            max_tokens in 8..40usize,
            long_question in prop::option::of(0..60usize),
        ) {
            let nodes = nodes(&shapes, has_markers);
            let layout = Layout { truncates_question: long_question.is_some(), ..layout(scope, has_markers, max_tokens) };
            let input = layout.splice(&nodes, &Query::of_ids(vec![9; long_question.unwrap_or(2)]));
            prop_assert!(scope == InputScope::Document || input.candidates().count() == nodes.len());
            prop_assert!(input.segments.iter().all(|segment| segment.tokens <= max_tokens));
            prop_assert_eq!(input.segments.iter().map(|segment| segment.tokens).sum::<usize>(), input.ids.len());
            prop_assert_eq!(input.signals[0].len(), input.ids.len());
            prop_assert_eq!(input.question_anchors.len(), input.segments.len());
            prop_assert!(input.sections.iter().flat_map(|section| section.nodes.clone()).eq(0..input.nodes.len()));
            prop_assert!(input.candidates().map(|span| span.node).all_unique());
            let all = || nodes.iter().flat_map(|node| &node.ids);
            if scope == InputScope::Section {
                let is_word = |id: &&u32| **id >= FIRST_WORD;
                prop_assert!(input.ids.iter().filter(is_word).eq(all().filter(is_word)));
                prop_assert_eq!(input.sections.len().max(1), input.segments.len());
            } else {
                let kept: usize = input.nodes.iter().map(|span| span.tokens.len()).sum();
                prop_assert_eq!(kept + input.cut.tokens, all().count());
            }
        }
    }
}
