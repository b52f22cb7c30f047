//! `warpick kernel`: compiles the kernels and reports what they use. For CUDA it needs no GPU.

mod opencl;

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Args, ValueEnum};
use serde::Serialize;

use super::selection::{self, Selection};
use super::{Block, Exit, Failure, say};
use crate::config::{CompilerArgs, DeviceName, List};
use crate::device::DeviceError;
use crate::device::cuda::{Build, Compiler, Cuda, Gpu, Occupancy, Output, source};
use crate::device::gpu::{
    CardInfo, GpuOptions, Kernel, KernelSet, Layout, Runtime, Search, Usage, Variant,
};
use crate::pow::{Hash256, Work};
use crate::units::OrDash;

const USUAL_FOLDER: &str = "warpick-kernels";

#[derive(Args)]
pub(super) struct Kernels {
    #[command(flatten)]
    block: Block,
    /// auto (this machine's cards), all (whatever NVRTC can do), or a list: 86, 8.6, sm_86, 8.6+PTX, ampere
    #[arg(long, value_name = "LIST", default_value = "auto")]
    arch: String,
    /// The cards that auto stands for, as for mining
    #[arg(short, long, value_name = "LIST", conflicts_with = "arch")]
    devices: Option<List<DeviceName>>,
    /// A variant's name, or all that fit [default: the one that mining starts with]
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
    /// Write these to files
    #[arg(long, value_name = "KINDS", value_delimiter = ',', ignore_case = true)]
    emit: Vec<Emit>,
    /// Where --emit writes
    #[arg(long, value_name = "DIR", default_value = USUAL_FOLDER)]
    out: PathBuf,
    /// Compile the search for a mirrored DAG
    #[arg(long)]
    mirrored: bool,
    /// Compile the search in the quick form that stands in for an unforeseen period
    #[arg(long, conflicts_with = "debug")]
    quick: bool,
    /// Compile unoptimised, for cuda-gdb
    #[arg(long)]
    debug: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compiler: CompilerArgs,
}

#[derive(ValueEnum, Clone, Copy, PartialEq)]
enum Emit {
    Source,
    Ptx,
    Cubin,
}

#[derive(Serialize)]
struct Row {
    arch: String,
    kernel: &'static str,
    variant: Option<&'static str>,
    registers: Option<u32>,
    spill_bytes: Option<u32>,
    shared_bytes: Option<u32>,
    /// Resident threads over the most possible. Known only where there is such a card.
    occupancy: Option<f64>,
    blocks_per_sm: Option<u32>,
    limited_by: Option<String>,
}

impl Kernels {
    pub fn run(self) -> Result<(), Failure> {
        let work = self.block.work(Hash256::default())?;
        if self.emit.is_empty() && self.out != Path::new(USUAL_FOLDER) {
            tracing::warn!("--out does nothing without --emit source, ptx or cubin");
        }
        let selection = match Selection::find(self.devices.as_ref()) {
            Err(_) if self.devices.is_none() => Selection::default(),
            found => found?,
        };
        let nvidia = selection.nvidia();
        let mut others = selection.cards.clone();
        others.retain(|card| card.kernel_set != KernelSet::Native && self.is_for_own_cards());

        let mut rows = Vec::new();
        if !nvidia.is_empty() || others.is_empty() {
            rows.extend(self.cuda_rows(&work, &nvidia)?);
        }
        if !others.is_empty() {
            rows.extend(self.opencl_rows(&work, &others, &selection.opencl_compiler())?);
        }
        if self.json {
            say(serde_json::json!(rows));
        } else {
            show(&rows);
        }
        Ok(())
    }

    fn is_for_own_cards(&self) -> bool {
        self.arch.eq_ignore_ascii_case("auto")
    }

    fn cuda_rows(&self, work: &Work, cards: &[CardInfo]) -> Result<Vec<Row>, Failure> {
        let build = if self.debug { Build::Debug } else { selection::build(&self.compiler) };
        let nvrtc = self.compiler.nvrtc.as_deref();
        let compiler = Compiler::new(Cuda::find(nvrtc, cards, build, self.compiler.force_ptx)?);

        // All are asked for first, so that they compile side by side.
        let mut requests = Vec::new();
        for output in self.outputs(&compiler.runtime, cards)? {
            let card = cards.iter().find(|card| output_for(&compiler.runtime, card) == Ok(output));
            let shared_bytes = match card {
                Some(card) => card.limits.shared_bytes_per_block,
                None => output.arch().shared_bytes(),
            };
            for kernel in self.kernels(work, shared_bytes)? {
                requests.push((kernel, output, card, compiler.request(kernel, output.into())));
            }
        }

        let mut rows = Vec::new();
        for (kernel, output, card, image) in requests {
            let usage = image.wait().as_ref().map_err(Clone::clone)?.usage;
            let occupancy = occupancy(&compiler, card, kernel, usage)?;
            self.write_files(&compiler, kernel, output)?;
            rows.push(Row::new(kernel, output, usage, occupancy));
        }
        Ok(rows)
    }

    /// What `--arch` asks for, once each.
    fn outputs(&self, runtime: &Cuda, cards: &[CardInfo]) -> Result<Vec<Output>, Failure> {
        let supported = &runtime.nvrtc.archs;
        let every_output = || supported.iter().copied().map(Output::Cubin).collect();
        let wanted: Vec<Output> = match self.arch.to_lowercase().as_str() {
            "auto" if cards.is_empty() => {
                tracing::info!("there is no GPU here, so this compiles for every architecture");
                every_output()
            }
            "auto" => {
                cards.iter().map(|card| output_for(runtime, card)).collect::<Result<_, _>>()?
            }
            "all" => every_output(),
            list => parse_outputs(list).map_err(Failure::usage)?,
        };

        let mut outputs = Vec::new();
        for output in wanted {
            let output = if self.compiler.force_ptx { Output::Ptx(output.arch()) } else { output };
            if !supported.contains(&output.arch()) {
                let names: Vec<_> = supported.iter().map(ToString::to_string).collect();
                let version = runtime.nvrtc.version;
                return Err(Failure::usage(format!(
                    "NVRTC {version} cannot compile for {output}; choose from {}",
                    names.join(", ")
                )));
            }
            if !outputs.contains(&output) {
                outputs.push(output);
            }
        }
        Ok(outputs)
    }

    /// The DAG's kernel, and the search kernels that `--variant` asks for.
    fn kernels(&self, work: &Work, shared_bytes: u32) -> Result<Vec<Kernel>, Failure> {
        let family = work.algorithm.row().family;
        let variants = match self.variant.as_deref() {
            None => Variant::fitting(family, shared_bytes)[..1].to_vec(),
            Some(name) if name.eq_ignore_ascii_case("all") => {
                Variant::fitting(family, shared_bytes)
            }
            Some(name) => {
                let variant = name.parse().map_err(Failure::usage)?;
                if !Variant::of(family).contains(&variant) {
                    return Err(Failure::usage(format!(
                        "{name} is no variant of {}; --variant all lists them",
                        work.algorithm
                    )));
                }
                Variant::candidates(family, shared_bytes, Some(variant)).map_err(Failure::usage)?
            }
        };
        let mut kernels = vec![Kernel::Dag];
        let layout = if self.mirrored { Layout::Mirrored } else { Layout::Plain };
        for variant in variants {
            kernels.push(Kernel::Search(Search {
                layout,
                is_quick: self.quick,
                ..Search::new(work, variant)
            }));
        }
        Ok(kernels)
    }

    fn write_files(
        &self,
        compiler: &Compiler,
        kernel: Kernel,
        output: Output,
    ) -> Result<(), Failure> {
        let spec = kernel.spec();
        let stem = file_stem(kernel);
        let write_code = |output: Output, extension: &str| {
            let image = compiler.request(kernel, output.into());
            let code = &image.wait().as_ref().map_err(Clone::clone)?.code[..];
            let content = match output {
                Output::Ptx(_) => code.strip_suffix(b"\0").unwrap_or(code),
                Output::Cubin(_) => code,
            };
            write(&self.out, &format!("{stem}.{output}.{extension}"), content)
        };
        for emit in &self.emit {
            match emit {
                Emit::Ptx => write_code(Output::Ptx(output.arch()), "ptx")?,
                Emit::Cubin => write_code(Output::Cubin(output.arch()), "cubin")?,
                Emit::Source => {
                    let folder = self.out.join(&stem).join("kernels");
                    for file in source::sources(&spec).files() {
                        write(&folder, file.name, file.text.as_bytes())?;
                    }
                }
            }
        }
        Ok(())
    }
}

fn file_stem(kernel: Kernel) -> String {
    let name = kernel.spec().name;
    match kernel.variant() {
        Some(variant) => format!("{name}-{variant}"),
        None => name.into(),
    }
}

fn output_for(runtime: &Cuda, card: &CardInfo) -> Result<Output, DeviceError> {
    runtime.target_for(card).map(|target| target.output)
}

fn parse_outputs(list: &str) -> Result<Vec<Output>, String> {
    let names: List<String> = list.replace(';', ",").parse()?;
    let mut outputs = Vec::new();
    for name in &names.0 {
        outputs.extend(Output::parse_all(name)?);
    }
    Ok(outputs)
}

/// It takes such a card to tell, and machine code.
fn occupancy(
    compiler: &Arc<Compiler>,
    card: Option<&CardInfo>,
    kernel: Kernel,
    usage: Option<Usage>,
) -> Result<Option<Occupancy>, Failure> {
    let Some(card) = card else { return Ok(None) };
    let Some(usage) = usage else { return Ok(None) };
    let mut gpu = Gpu::open(card, compiler, &GpuOptions::default())?;
    Ok(Some(Occupancy::measure(&mut gpu, card, kernel, usage)?))
}

impl Row {
    fn new(
        kernel: Kernel,
        target: impl Display,
        usage: Option<Usage>,
        occupancy: Option<Occupancy>,
    ) -> Row {
        Row {
            arch: target.to_string(),
            kernel: kernel.spec().name,
            variant: kernel.variant().map(|variant| variant.name),
            registers: usage.map(|usage| usage.registers),
            spill_bytes: usage.map(|usage| usage.spill_bytes),
            shared_bytes: usage.map(|usage| usage.shared_bytes),
            occupancy: occupancy.as_ref().map(|occupancy| occupancy.fraction),
            blocks_per_sm: occupancy.as_ref().map(|occupancy| occupancy.blocks),
            limited_by: occupancy.map(|occupancy| occupancy.limited_by.join(" and ")),
        }
    }
}

fn write(folder: &Path, name: &str, content: &[u8]) -> Result<(), Failure> {
    let failed = |error| {
        Failure::new(
            Exit::Other,
            format!("cannot write in {}: {error}; name another with --out", folder.display()),
        )
    };
    fs::create_dir_all(folder).and_then(|()| fs::write(folder.join(name), content)).map_err(failed)
}

fn show(rows: &[Row]) {
    say("arch         kernel          variant      registers  spills  shared  occupancy");
    for row in rows {
        let occupancy = row.occupancy.map(|fraction| {
            let limit = row.limited_by.as_deref().unwrap_or_default();
            format!("{:.2}%, limited by {limit}", 100.0 * fraction)
        });
        say(format_args!(
            "{:<12} {:<15} {:<12} {:>9} {:>7} {:>7}  {}",
            row.arch,
            row.kernel,
            row.variant.unwrap_or("-"),
            OrDash(row.registers),
            OrDash(row.spill_bytes),
            OrDash(row.shared_bytes),
            OrDash(occupancy),
        ));
    }
}
