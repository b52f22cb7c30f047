//! `warpick doctor`

use std::fmt::Display;
use std::sync::Arc;

use clap::Args;

use super::{Choice, Exit, Failure, rig, say};
use crate::config::{CompilerArgs, DeviceName, List};
use crate::device::Sensors;
use crate::device::cuda::{Driver, Gpu};
use crate::device::gpu::{CardInfo, GpuOptions, Runtime};
use crate::device::{Device, DeviceError};
use crate::pow::{Algorithm, Hash256, LightCache, Work};
use crate::text::printable;
use crate::units::{Bytes, OrDash};

#[derive(Args)]
#[command(mut_arg("algo", |algo| algo.default_value("kawpow")))]
pub(super) struct Doctor {
    #[command(flatten)]
    choice: Choice,
    /// The height to check the memory against [default: about where the chain stands]
    #[arg(long)]
    height: Option<u64>,
    /// GPUs by number or PCI address [default: all]
    #[arg(short, long, value_name = "LIST")]
    devices: Option<List<DeviceName>>,
    #[command(flatten)]
    compiler: CompilerArgs,
}

#[derive(Default)]
struct Findings {
    faults: usize,
}

impl Findings {
    fn ok(&self, subject: &str, text: impl Display) {
        say(format_args!("ok    {subject:<7}{text}"));
    }

    fn note(&self, subject: &str, text: impl Display) {
        say(format_args!("note  {subject:<7}{text}"));
    }

    /// Reports an error as a fault, and passes on a success.
    fn check<T>(&mut self, subject: &str, result: Result<T, impl Display>) -> Option<T> {
        self.faults += usize::from(result.is_err());
        result.inspect_err(|error| say(format_args!("FAULT {subject:<7}{error}"))).ok()
    }
}

impl Doctor {
    pub fn run(self) -> Result<(), Failure> {
        let algorithm = self.choice.get().expect("it has a default");
        let height = self.height.unwrap_or(algorithm.row().typical_height);
        let needed = algorithm.epoch_at(height)?.device_bytes();
        let mut findings = Findings::default();

        let cards =
            findings.check("driver", rig::choose_cards(self.devices.as_ref())).unwrap_or_default();
        let sensors = cards.first().and_then(|_| {
            let sensors = Sensors::load();
            let release = OrDash(sensors.as_ref().ok().and_then(Sensors::driver_version));
            findings.ok(
                "driver",
                format_args!("release {release}, for CUDA {}", Driver::load().ok()?.version),
            );
            let advice = |error: &String| {
                findings.note(
                    "NVML",
                    format_args!("{error}; mining works, but reinstall the driver to get readings"),
                )
            };
            sensors.inspect_err(advice).ok()
        });
        let compiler = findings.check("NVRTC", rig::compiler(&self.compiler, &cards));
        if let Some(compiler) = &compiler {
            let nvrtc = &compiler.runtime.nvrtc;
            findings.ok("NVRTC", format_args!("{} at {}", nvrtc.version, nvrtc.path.display()));
        }

        for card in &cards {
            let label = &card.label();
            findings.ok(label, format_args!("{}, {}, at {}", card.name, card.arch, card.pci));
            if let Some(sensors) = &sensors {
                examine_surroundings(&findings, sensors, card);
            }
            let Some(compiler) = &compiler else { continue };
            let Some(output) = findings.check(label, compiler.runtime.target_for(card)) else {
                continue;
            };
            findings.ok(label, format_args!("driver and NVRTC suit it, with code for {output}"));
            let Some(mut gpu) =
                findings.check(label, Gpu::open(card, compiler, &GpuOptions::default()))
            else {
                continue;
            };

            let free = gpu.details().usable_bytes.unwrap_or(0);
            let fit =
                if needed <= free { Ok(()) } else { Err(DeviceError::TooSmall { needed, free }) };
            if findings.check(label, fit).is_some() {
                findings.ok(
                    label,
                    format_args!(
                        "{} free; {} needs {} at height {height}",
                        Bytes(free),
                        algorithm,
                        Bytes(needed)
                    ),
                );
            }
            if findings.check(label, known_answer(&mut gpu, algorithm)).is_some() {
                findings.ok(label, format_args!("its {} hash is the CPU's", algorithm));
            }
        }
        match findings.faults {
            0 => Ok(()),
            _ if cards.is_empty() || compiler.is_none() => {
                Err(Failure::new(Exit::NoDevice, "this machine cannot mine yet"))
            }
            faults => Err(Failure::new(Exit::Other, format!("faults found: {faults}"))),
        }
    }
}

/// What slows a card without stopping it.
fn examine_surroundings(findings: &Findings, sensors: &Sensors, card: &CardInfo) {
    let (label, identity) = (&card.label(), card.identity());
    match sensors.other_processes(&identity).as_deref() {
        None => findings.note(label, "the driver does not say which programs use it"),
        Some([]) => findings.ok(label, "no other program computes on it"),
        Some(other_processes) => other_processes.iter().for_each(|tenant| {
            let (name, memory) = (printable(&tenant.name), OrDash(tenant.bytes.map(Bytes)));
            findings.note(
                label,
                format_args!(
                    "{name} (process {}) holds it, with {memory}; stop that for the full rate",
                    tenant.pid
                ),
            );
        }),
    }
    let readings = sensors.read(&identity);
    if readings.throttled_by.is_empty() {
        findings.ok(label, format_args!("not throttled, at {} C", OrDash(readings.core_celsius)));
    }
    for reason in readings.throttled_by {
        let remedy = match reason {
            "power limit" => "that is usual under load",
            "temperature" | "overheating" => "clean it, and improve its cooling",
            _ => "check the power supply and its cables",
        };
        findings.note(label, format_args!("throttled by {reason}; {remedy}"));
    }
}

/// In the first epoch, whose DAG is the quickest to build.
fn known_answer(gpu: &mut Gpu, algorithm: Algorithm) -> Result<(), Failure> {
    const NONCE: u64 = 0x1234_5678_9abc_def0;
    let work = Work::new(algorithm, 0, Hash256([0xa5; 32]))?;
    let cache = Arc::new(LightCache::new(work.epoch)?);
    if gpu.hash(&work, &cache, NONCE)?.hashes == work.hash(&cache, NONCE) {
        return Ok(());
    }
    Err(Failure::new(
        Exit::Other,
        "its hash is wrong; undo any overclock, and if that does not help, test its memory",
    ))
}
