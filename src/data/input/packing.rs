//! Joining and splitting inputs at segment boundaries, which attention never crosses.

use std::ops::Range;

use super::ModelInput;

impl ModelInput {
    /// Concatenates the fields of `inputs` that the backbone reads.
    pub(crate) fn packed<'a>(inputs: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut packed = Self::default();
        for input in inputs {
            packed.ids.extend(&input.ids);
            packed.token_types.extend(&input.token_types);
            packed.segments.extend(&input.segments);
            packed.signals.resize(input.signals.len(), Vec::new());
            packed.signals.iter_mut().zip(&input.signals).for_each(|(all, own)| all.extend(own));
        }
        packed
    }

    /// Appends a causal model's `target` to the last segment. Its `emb` ids lie past the end of any
    /// table, since generated tokens get no `emb` vectors.
    pub(crate) fn append(&mut self, target: &[u32]) {
        self.ids.extend(target);
        if let Some(&last) = self.token_types.last() {
            self.token_types.resize(self.ids.len(), last);
        }
        self.signals.iter_mut().for_each(|rows| rows.resize(self.ids.len(), u32::MAX));
        self.segments.last_mut().expect("an input has a segment").tokens += target.len();
    }

    /// The reverse of [`Self::packed`]: runs of whole segments, as [`packs`] groups them.
    pub(crate) fn batches(&self, limit: usize) -> impl Iterator<Item = Self> {
        let mut end = 0;
        packs(self.segments.iter().map(|segment| segment.tokens), limit).into_iter().map(
            move |pack| {
                let (segments, start) = (self.segments[pack].to_vec(), end);
                end += segments.iter().map(|segment| segment.tokens).sum::<usize>();
                Self {
                    ids: self.ids[start..end].to_vec(),
                    token_types: self.token_types.get(start..end).unwrap_or_default().to_vec(),
                    signals: self.signals.iter().map(|ids| ids[start..end].to_vec()).collect(),
                    segments,
                    ..Self::default()
                }
            },
        )
    }
}

/// Groups consecutive items into packs of at most `limit` tokens. A longer item gets its own pack.
pub(crate) fn packs(lengths: impl IntoIterator<Item = usize>, limit: usize) -> Vec<Range<usize>> {
    let (mut packs, mut tokens) = (Vec::<Range<usize>>::new(), 0);
    for (index, length) in lengths.into_iter().enumerate() {
        tokens += length;
        match packs.last_mut() {
            Some(pack) if tokens <= limit => pack.end += 1,
            _ => {
                packs.push(index..index + 1);
                tokens = length;
            }
        }
    }
    packs
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::input::Segment;

    #[test]
    fn packs_fill_up_to_the_limit_and_keep_the_order() {
        assert_eq!(packs([4, 6, 1, 30, 5, 5, 5], 10), [0..2, 2..3, 3..4, 4..6, 6..7]);
        assert_eq!(packs([1, 1], 0), [0..1, 1..2]);
    }

    #[test]
    fn an_input_divides_into_whole_segments_that_join_up_again() {
        let input = ModelInput {
            ids: (0..12).collect(),
            token_types: (50..62).collect(),
            segments: [2, 3, 6, 1].map(|tokens| Segment { tokens, globals: 1 }).into(),
            signals: vec![(100..112).collect()],
            ..ModelInput::default()
        };
        let batches: Vec<_> = input.batches(5).collect();
        assert_eq!(batches.iter().map(|batch| batch.ids.len()).collect::<Vec<_>>(), [5, 6, 1]);
        assert_eq!(ModelInput::packed(&batches), input);
    }
}
