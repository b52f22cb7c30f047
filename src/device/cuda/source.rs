//! The source of each kernel: the embedded files, and the two headers generated for it.

use std::fmt::Write;

use super::Variant;
use crate::pow::program::{self, MathOp, Merge, Source, Step};
use crate::pow::{Family, ProgPow, Work, Wrapping};

static EMBEDDED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/kernels.rs"));

/// One kernel, with everything that its code depends on. None depends on the epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kernel {
    Dag,
    Ceiling,
    Ethash(Variant),
    ProgPow(Variant, ProgPow, u64),
}

/// A file's name and text.
pub(crate) type File = (&'static str, String);

impl Kernel {
    pub fn search(work: &Work, variant: Variant) -> Kernel {
        match work.algorithm.row().family {
            Family::Ethash => Kernel::Ethash(variant),
            Family::ProgPow(params) => Kernel::ProgPow(variant, params, work.period),
        }
    }

    /// The name of its `__global__` function.
    pub fn name(self) -> &'static str {
        match self {
            Kernel::Dag => "dag",
            Kernel::Ceiling => "ceiling",
            Kernel::Ethash(_) => "ethash_search",
            Kernel::ProgPow(..) => "progpow_search",
        }
    }

    pub fn variant(self) -> Option<Variant> {
        match self {
            Kernel::Dag | Kernel::Ceiling => None,
            Kernel::Ethash(variant) | Kernel::ProgPow(variant, ..) => Some(variant),
        }
    }

    pub fn block_threads(self) -> u32 {
        self.variant().map_or(128, |variant| variant.block_threads)
    }

    /// The size of `Shared` in progpow.cu, which asserts that the two agree.
    pub fn dynamic_shared_bytes(self) -> u32 {
        match self {
            Kernel::ProgPow(variant, ..) => 16_384 * variant.width + 96 * variant.block_threads,
            _ => 0,
        }
    }

    /// The file to compile, and every header that it may include.
    pub fn sources(self) -> (File, Vec<File>) {
        let main = format!("{}.cu", self.name().trim_end_matches("_search"));
        let files =
            EMBEDDED.iter().map(|(name, text)| (*name, String::from_utf8_lossy(text).into()));
        let (mut headers, programs): (Vec<File>, _) = files.partition(|f| f.0.ends_with(".cuh"));
        headers.push(("config.cuh", self.config()));
        if let Kernel::ProgPow(_, params, period) = self {
            headers.push(("program.cuh", print_program(&params, period)));
        }
        (programs.into_iter().find(|file| file.0 == main).expect("build.rs embeds it"), headers)
    }

    fn config(self) -> String {
        let mut constants = vec![
            ("BLOCK_THREADS", self.block_threads()),
            ("BLOCKS_PER_SM", self.variant().map_or(4, |variant| variant.blocks_per_sm)),
        ];
        let mut text = String::from("#pragma once\n");
        match self {
            Kernel::Dag | Kernel::Ceiling => {}
            Kernel::Ethash(variant) => constants.push(("IN_FLIGHT", variant.width)),
            Kernel::ProgPow(variant, params, _) => {
                constants.extend([
                    ("TABLE_COPIES", variant.width),
                    ("SHARED_BYTES", self.dynamic_shared_bytes()),
                    ("REGISTERS", params.registers as u32),
                    ("ROUNDS", params.rounds),
                    ("WRAPS_SEED", u32::from(params.wrapping == Wrapping::Seed)),
                ]);
                let (first, last): (&[u32], &[u32]) = match params.wrapping {
                    Wrapping::Seed => (&[], &[]),
                    Wrapping::Digest { first, last } => (first, last),
                };
                for (name, words) in [("FIRST_PADDING", first), ("LAST_PADDING", last)] {
                    let words: Vec<_> = words.iter().map(|word| format!("{word:#x}")).collect();
                    let _ = writeln!(text, "#define {name} {{{}}}", words.join(", "));
                }
            }
        }
        for (name, value) in constants {
            let _ = writeln!(text, "constexpr unsigned {name} = {value};");
        }
        text
    }
}

/// Changes whenever a kernel's text does.
pub(super) fn fingerprint() -> u32 {
    let mut checksum = crc32fast::Hasher::new();
    EMBEDDED.iter().for_each(|(_, text)| checksum.update(text));
    checksum.finalize()
}

fn print_program(params: &ProgPow, period: u64) -> String {
    let steps = program::generate(params, period);
    let print = |from_dag: bool| -> String {
        let steps = steps.iter().filter(|step| matches!(step.source, Source::Dag(_)) == from_dag);
        steps.map(print_step).collect()
    };
    format!(
        "// The program of period {period}.\n\
         DEVICE void run_program(u32 (&r)[REGISTERS], Table table) {{\n{}}}\n\n\
         DEVICE void merge_row(u32 (&r)[REGISTERS], uint4 row) {{\n{}}}\n",
        print(false),
        print(true)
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
