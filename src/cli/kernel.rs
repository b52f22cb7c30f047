//! `warpick kernel`

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Args, ValueEnum};
use serde::Serialize;

use super::{Block, Exit, Failure, rig, say};
use crate::config::{CompilerArgs, List};
use crate::device::cuda::{Build, CardInfo, Compiler, Gpu, GpuOptions, Kernel, Output, Variant};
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
    /// A variant's name, or all that fit [default: the one that mining starts with]
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
    /// Write these to files
    #[arg(long, value_name = "KINDS", value_delimiter = ',', ignore_case = true)]
    emit: Vec<Emit>,
    /// Where --emit writes
    #[arg(long, value_name = "DIR", default_value = USUAL_FOLDER)]
    out: PathBuf,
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
        let cards = CardInfo::all().unwrap_or_default();
        let build = if self.debug { Build::Debug } else { rig::build(&self.compiler) };
        let compiler = Arc::new(Compiler::find(
            self.compiler.nvrtc.as_deref(),
            &cards,
            build,
            self.compiler.force_ptx,
        )?);

        // All are asked for first, so that they compile side by side.
        let mut orders = Vec::new();
        for output in self.outputs(&compiler, &cards)? {
            let card = cards.iter().find(|card| compiler.output_for(card) == Ok(output));
            let shared_bytes =
                card.map_or(output.arch().shared_bytes(), |card| card.shared_bytes_per_block);
            for kernel in self.kernels(&work, shared_bytes)? {
                orders.push((kernel, output, card, compiler.request(kernel, output)));
            }
        }
        let mut rows = Vec::new();
        for (kernel, output, card, image) in orders {
            let usage = image.wait().as_ref().map_err(Clone::clone)?.usage;
            let occupancy = card.zip(usage).map(|(card, usage)| {
                Gpu::open(card, &compiler, &GpuOptions::default())?.occupancy(kernel, usage)
            });
            let occupancy = occupancy.transpose()?;
            self.write_files(&compiler, kernel, output)?;
            rows.push(Row {
                arch: output.to_string(),
                kernel: kernel.name(),
                variant: kernel.variant().map(|variant| variant.name),
                registers: usage.map(|usage| usage.registers),
                spill_bytes: usage.map(|usage| usage.spill_bytes),
                shared_bytes: usage.map(|usage| usage.shared_bytes),
                occupancy: occupancy.as_ref().map(|occupancy| occupancy.fraction),
                blocks_per_sm: occupancy.as_ref().map(|occupancy| occupancy.blocks),
                limited_by: occupancy.map(|occupancy| occupancy.limited_by.join(" and ")),
            });
        }
        if self.json {
            say(serde_json::json!(rows))
        } else {
            show(&rows)
        }
        Ok(())
    }

    fn outputs(&self, compiler: &Compiler, cards: &[CardInfo]) -> Result<Vec<Output>, Failure> {
        let supported = &compiler.nvrtc.archs;
        let wanted: Vec<Output> = match self.arch.to_lowercase().as_str() {
            "auto" if !cards.is_empty() => {
                cards.iter().map(|card| compiler.output_for(card)).collect::<Result<_, _>>()?
            }
            name @ ("auto" | "all") => {
                if name == "auto" {
                    tracing::info!("there is no GPU here, so this compiles for every architecture");
                }
                supported.iter().copied().map(Output::Cubin).collect()
            }
            list => {
                let names =
                    list.replace(';', ",").parse::<List<String>>().map_err(Failure::usage)?;
                names
                    .0
                    .iter()
                    .map(|name| Output::parse_all(name))
                    .collect::<Result<Vec<_>, _>>()
                    .map_err(Failure::usage)?
                    .concat()
            }
        };
        let mut outputs = Vec::new();
        for output in wanted {
            let output = if self.compiler.force_ptx { Output::Ptx(output.arch()) } else { output };
            if !supported.contains(&output.arch()) {
                let names: Vec<_> = supported.iter().map(ToString::to_string).collect();
                let version = compiler.nvrtc.version;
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

    fn kernels(&self, work: &Work, shared_bytes: u32) -> Result<Vec<Kernel>, Failure> {
        let family = work.algorithm.row().family;
        let variants = match self.variant.as_deref() {
            None => Variant::fitting(family, shared_bytes)[..1].to_vec(),
            Some(all) if all.eq_ignore_ascii_case("all") => Variant::fitting(family, shared_bytes),
            Some(name) => {
                let variant = name.parse().map_err(Failure::usage)?;
                if Variant::candidates(family, shared_bytes, Some(variant))
                    .map_err(Failure::usage)?
                    != [variant]
                {
                    return Err(Failure::usage(format!(
                        "{name} is no variant of {}; --variant all lists them",
                        work.algorithm
                    )));
                }
                vec![variant]
            }
        };
        Ok([Kernel::Dag]
            .into_iter()
            .chain(variants.into_iter().map(|variant| Kernel::search(work, variant)))
            .collect())
    }

    fn write_files(
        &self,
        compiler: &Compiler,
        kernel: Kernel,
        output: Output,
    ) -> Result<(), Failure> {
        let stem = kernel
            .variant()
            .map_or(kernel.name().into(), |variant| format!("{}-{}", kernel.name(), variant.name));
        for emit in &self.emit {
            let (output, extension) = match emit {
                Emit::Ptx => (Output::Ptx(output.arch()), "ptx"),
                Emit::Cubin => (Output::Cubin(output.arch()), "cubin"),
                Emit::Source => {
                    let (main, headers) = kernel.sources();
                    for (name, text) in headers.iter().chain([&main]) {
                        write(&self.out.join(&stem).join("kernels"), name, text.as_bytes())?;
                    }
                    continue;
                }
            };
            let image = compiler.request(kernel, output);
            let code = &image.wait().as_ref().map_err(Clone::clone)?.code[..];
            let code = code.strip_suffix(b"\0").filter(|_| *emit == Emit::Ptx).unwrap_or(code);
            write(&self.out, &format!("{stem}.{output}.{extension}"), code)?;
        }
        Ok(())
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
    say("arch         kernel          variant     registers  spills  shared  occupancy");
    for row in rows {
        let occupancy = row.occupancy.zip(row.limited_by.as_ref());
        say(format_args!(
            "{:<12} {:<15} {:<11} {:>9} {:>7} {:>7}  {}",
            row.arch,
            row.kernel,
            row.variant.unwrap_or("-"),
            OrDash(row.registers),
            OrDash(row.spill_bytes),
            OrDash(row.shared_bytes),
            OrDash(
                occupancy.map(|(fraction, limit)| format!(
                    "{:.2}%, limited by {limit}",
                    100.0 * fraction
                ))
            ),
        ));
    }
}
