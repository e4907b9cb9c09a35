//! The number formats that a recipe can ask for, and what they mean on a device.

use std::sync::Once;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::{Device, Kind};

use super::cpu::{self, Format};
use super::{cuda, device};
use crate::support::progress::note;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Precision {
    /// Everything in 32-bit floats.
    #[default]
    Fp32,
    /// Matrix multiplications in bfloat16; weights, norms, residuals and losses stay in 32 bits.
    Bf16,
    /// "bf16" on a device that has instructions for it, and otherwise "fp32".
    Auto,
    /// The linear layers of a backbone that does not train multiply 8-bit integers, on an x86 CPU
    /// with AVX2. The rest is as with "auto".
    Int8,
}

impl Precision {
    /// What `device` computes in for this setting, which is never `Auto`.
    pub fn on(self, device: Device) -> Self {
        let is_cpu = device == Device::Cpu;
        let has_bf16 = if is_cpu { cpu::multiplies(Format::Bf16) } else { cuda::has_bf16(device) };
        match self {
            Self::Fp32 | Self::Bf16 => self,
            Self::Int8 if is_cpu && cpu::quantises() => self,
            _ if has_bf16 => Self::Bf16,
            _ => Self::Fp32,
        }
    }

    /// The type of the states that go into and come out of multiplications.
    pub(super) fn kind(self) -> Kind {
        match self {
            Self::Fp32 => Kind::Float,
            Self::Bf16 => Kind::BFloat16,
            Self::Auto | Self::Int8 => Self::Auto.on(Device::Cpu).kind(),
        }
    }

    /// Says once if `device` lacks the instructions for this setting.
    pub fn warn_if_lacking(self, device: Device) {
        static ONCE: Once = Once::new();
        let problem = match self {
            Self::Bf16 if Self::Auto.on(device) != self => {
                "has no bf16 arithmetic, so it is emulated"
            }
            Self::Int8 if self.on(device) != self => "cannot use int8, so it computes in floats",
            _ => return,
        };
        let device = device::describe(device);
        ONCE.call_once(|| {
            note(format!("warning: {device} {problem}; set `runtime.precision = \"auto\"`"));
        });
    }
}
