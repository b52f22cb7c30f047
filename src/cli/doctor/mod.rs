//! `warpick doctor`: checks the driver, NVRTC and each card, and says what to do about each fault.
//!
//! It goes on after a fault for as long as there is anything left to check. It changes no setting
//! and connects to nothing.

mod card;
mod findings;
mod report;

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;

use self::card::Examination;
use self::findings::Findings;
use self::report::{Report, ReportFile};
use super::{Choice, Exit, Failure, rig};
use crate::config::{CompilerArgs, DeviceName, List};
use crate::device::Sensors;
use crate::device::cuda::{Compiler, Driver};
use crate::device::gpu::CardInfo;
use crate::pow::{Hash256, Work};
use crate::units::OrDash;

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
    /// Also measure each card's rate, and write a report that holds nothing private; it is not sent
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    compiler: CompilerArgs,
}

impl Doctor {
    pub fn run(self) -> Result<(), Failure> {
        let algorithm = self.choice.get().expect("it has a default");
        let height = self.height.unwrap_or(algorithm.row().typical_height);
        let work = Work::new(algorithm, height, Hash256::default())?;
        // Opened first, so that a bad name is not found out after minutes of checks.
        let file = self.report.as_deref().map(ReportFile::create).transpose()?;

        let mut findings = Findings::default();
        let mut report = Report::new(algorithm, height);
        let chosen = rig::choose_cards(self.devices.as_ref());
        let cards = findings.check("driver", chosen).unwrap_or_default();
        let sensors =
            if cards.is_empty() { None } else { examine_driver(&mut findings, &mut report)? };
        let compiler = self.examine_compiler(&cards, &mut findings, &mut report);

        let examination = Examination::new(work, height, sensors, compiler.clone(), file.is_some());
        for card in &cards {
            report.cards.push(examination.run(card, &mut findings));
        }

        let faults = findings.faults();
        if let Some(file) = file {
            report.findings = findings.into_shareable();
            file.write(&report)?;
        }
        match faults {
            0 => Ok(()),
            _ if cards.is_empty() || compiler.is_none() => {
                Err(Failure::new(Exit::NoDevice, "this machine cannot mine yet"))
            }
            _ => Err(Failure::new(Exit::Other, format!("faults found: {faults}"))),
        }
    }

    fn examine_compiler(
        &self,
        cards: &[CardInfo],
        findings: &mut Findings,
        report: &mut Report,
    ) -> Option<Arc<Compiler>> {
        // A path may hold the user's name.
        match rig::compiler(&self.compiler, cards) {
            Ok(compiler) => {
                let nvrtc = &compiler.runtime.nvrtc;
                let found = format!("{} at {}", nvrtc.version, nvrtc.path.display());
                findings.ok("NVRTC", found).shared_as(nvrtc.version);
                report.nvrtc = Some(nvrtc.version.to_string());
                Some(compiler)
            }
            Err(error) => {
                findings.fault("NVRTC", error).shared_as("it was not found, or cannot be loaded");
                None
            }
        }
    }
}

/// Returns the sensors, if they can be read.
fn examine_driver(
    findings: &mut Findings,
    report: &mut Report,
) -> Result<Option<Sensors>, Failure> {
    let cuda = Driver::load()?.version;
    let sensors = Sensors::load();
    report.cuda = Some(cuda.to_string());
    report.driver = sensors.as_ref().ok().and_then(Sensors::driver_version);
    findings.ok("driver", format!("release {}, for CUDA {cuda}", OrDash(report.driver.as_ref())));
    if let Err(error) = &sensors {
        let advice = format!("{error}; mining works, but reinstall the driver to get readings");
        findings.note("NVML", advice).shared_as("it cannot be loaded, so there are no readings");
    }
    Ok(sensors.ok())
}
