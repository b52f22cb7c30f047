//! A kernel as CUDA C++: the embedded files, the two headers generated for it, and the layout of
//! its argument. The host runtime compiles the very same text.

use std::fmt::Write;

use crate::device::gpu::{Constant, KernelSpec};
use crate::pow::ProgPow;
use crate::pow::program::{self, MathOp, Merge, Source, Step};

/// The name and text of each file in `kernels/`.
static EMBEDDED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/kernels.rs"));

/// A source file, by the name that includes it.
pub(crate) struct File {
    pub name: &'static str,
    pub text: String,
}

/// All that one compile reads.
pub(crate) struct Sources {
    pub main: File,
    pub headers: Vec<File>,
}

impl Sources {
    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.headers.iter().chain([&self.main])
    }
}

pub(crate) fn sources(kernel: &KernelSpec) -> Sources {
    let mut main = None;
    let mut headers = Vec::new();
    for &(name, bytes) in EMBEDDED {
        let file = || File { name, text: String::from_utf8_lossy(bytes).into() };
        if name.ends_with(".cuh") {
            headers.push(file());
        } else if name.strip_suffix(".cu") == Some(kernel.file) {
            main = Some(file());
        }
    }

    headers.push(File { name: "config.cuh", text: print_config(kernel) });
    if let Some((params, period)) = &kernel.program {
        headers.push(File { name: "program.cuh", text: print_program(params, *period) });
    }
    Sources { main: main.expect("build.rs embeds every kernel"), headers }
}

/// Each kernel takes one struct: the addresses of its memory, and then its plain parameters.
pub(crate) fn argument(addresses: impl Iterator<Item = u64>, parameters: &[u8]) -> Vec<u8> {
    let mut bytes: Vec<u8> = addresses.flat_map(u64::to_le_bytes).collect();
    bytes.extend_from_slice(parameters);
    bytes
}

/// Changes whenever a kernel's text does.
pub(crate) fn fingerprint() -> u32 {
    let mut checksum = crc32fast::Hasher::new();
    for (_, text) in EMBEDDED {
        checksum.update(text);
    }
    checksum.finalize()
}

fn print_config(kernel: &KernelSpec) -> String {
    let of_every_kernel = [
        ("BLOCK_THREADS", Constant::Word(kernel.block_threads)),
        ("BLOCKS_PER_SM", Constant::Word(kernel.blocks_per_sm)),
        ("QUICK", Constant::Word(kernel.is_quick.into())),
    ];
    let mut text = String::from("#pragma once\n");
    for (name, constant) in of_every_kernel.iter().chain(&kernel.constants) {
        let _ = match constant {
            Constant::Word(word) => writeln!(text, "constexpr unsigned {name} = {word};"),
            // A macro, since device code cannot index an array that is defined outside it.
            Constant::Words(words) => {
                let words: Vec<_> = words.iter().map(|word| format!("{word:#x}")).collect();
                writeln!(text, "#define {name} {{{}}}", words.join(", "))
            }
        };
    }
    text
}

/// The steps that merge the DAG's row go apart, so that the kernel can wait for it last.
fn print_program(params: &ProgPow, period: u64) -> String {
    let mut program = String::new();
    let mut merges = String::new();
    for step in program::generate(params, period) {
        match step.source {
            Source::Dag(_) => merges += &print_step(&step),
            Source::Table(_) | Source::Math(..) => program += &print_step(&step),
        }
    }
    format!(
        "// The program of period {period}.\n\
         DEVICE void run_program(u32 (&r)[REGISTERS], Table table) {{\n{program}}}\n\n\
         DEVICE void merge_row(u32 (&r)[REGISTERS], uint4 row) {{\n{merges}}}\n"
    )
}

fn print_step(step: &Step) -> String {
    let y = match step.source {
        Source::Table(a) => format!("table[r[{a}]]"),
        Source::Dag(word) => format!("word(row, {word})"),
        Source::Math(op, a, b) => {
            let infix = |sign| format!("(r[{a}] {sign} r[{b}])");
            let call = |function| format!("{function}(r[{a}], r[{b}])");
            match op {
                MathOp::Add => infix("+"),
                MathOp::Mul => infix("*"),
                MathOp::MulHigh => call("__umulhi"),
                MathOp::Min => call("min"),
                MathOp::RotateLeft => call("rotl"),
                MathOp::RotateRight => call("rotr"),
                MathOp::And => infix("&"),
                MathOp::Or => infix("|"),
                MathOp::Xor => infix("^"),
                MathOp::LeadingZeros => call("leading_zeros"),
                MathOp::PopCount => call("set_bits"),
            }
        }
    };
    let x = format!("r[{}]", step.destination);
    match step.merge {
        Merge::MulAdd => format!("    {x} = {x} * 33 + {y};\n"),
        Merge::XorMul => format!("    {x} = ({x} ^ {y}) * 33;\n"),
        Merge::RotateLeftXor(bits) => format!("    {x} = rotl({x}, {bits}) ^ {y};\n"),
        Merge::RotateRightXor(bits) => format!("    {x} = rotr({x}, {bits}) ^ {y};\n"),
    }
}
