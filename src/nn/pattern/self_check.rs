//! Compares flash attention's windows with the portable path, once per process. The flash path
//! relies on libtorch's private operators, and a fault there would give wrong numbers in silence.

use std::sync::OnceLock;

use tch::{Device, Kind, Tensor};

use super::flash::Flash;
use super::{Pattern, WindowedSegment, Windows};
use crate::Seed;
use crate::nn::attention::Attention;
use crate::nn::{Init, Pass, Precision};
use crate::support::progress::note;

const SEGMENTS: [WindowedSegment; 2] = [
    WindowedSegment { shared: 0..3, tokens: 3..600 },
    WindowedSegment { shared: 600..620, tokens: 620..700 },
];
const RADIUS: i64 = 16;
/// Relative to a result's norm. Rounding in bf16 stays below half of this.
const TOLERANCE: f64 = 0.03;

/// Whether [`Flash`] gives the portable path's outputs and gradients. Warns if it does not.
pub(crate) fn flash_is_sound(device: Device) -> bool {
    static IS_SOUND: OnceLock<bool> = OnceLock::new();
    *IS_SOUND.get_or_init(|| {
        let flash = Flash::new(&SEGMENTS, RADIUS, device).expect("every segment shares keys");
        let is_sound = matches_portable_path(&Pattern::Flash(flash), device);
        if !is_sound {
            note(
                "warning: flash attention fails its check on this GPU, so a slower kernel is used",
            );
        }
        is_sound
    })
}

fn matches_portable_path(pattern: &Pattern, device: Device) -> bool {
    tch::with_grad(|| {
        let pass = Pass::evaluation(Precision::Bf16);
        let attention = Attention { heads: 2, scale: 0.125, dropout: 0.0 };
        let tables = [1, 2, 3].map(|seed| {
            let values = Init::Normal(1.0).draw(&[SEGMENTS[1].tokens.end, 128], Seed(seed));
            pass.cast(&values).to_device(device).set_requires_grad(true)
        });
        let portable = Windows::new(&SEGMENTS, RADIUS).masked(device, &pass);
        let [actual, expected] = [pattern, &portable].map(|pattern| {
            let output = pattern.attend(attention, tables.each_ref(), &pass);
            let loss = output.square().sum(Kind::Float);
            let gradients = Tensor::run_backward(&[loss], &tables, false, false);
            gradients.into_iter().chain([output]).map(|result| result.to_kind(Kind::Float))
        });
        actual.zip(expected).all(|(actual, expected)| {
            ((actual - &expected).norm() / expected.norm()).double_value(&[]) < TOLERANCE
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nn::device::as_on_a_gpu;
    use crate::testing::device;

    #[test]
    fn the_check_accepts_another_kernel_and_refuses_a_window_that_is_one_token_too_wide() {
        let (pass, device) = (Pass::evaluation(Precision::Bf16), device());
        let passes = [RADIUS, RADIUS + 1].map(|radius| {
            let pattern = as_on_a_gpu(|| Pattern::windows(&SEGMENTS, radius, 64, device, &pass));
            tch::no_grad(|| matches_portable_path(&pattern, device))
        });
        assert_eq!(passes, [true, false]);
    }
}
