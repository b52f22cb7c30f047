//! The types of the settings' values, and how they are written.
//!
//! A value that parses is in range. A parser's error says what to write, and leaves it to clap or
//! to `file` to say where.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;

use clap::builder::{StringValueParser, TypedValueParser};

use crate::device::{PciAddress, Vendor};
use crate::pow::{Algorithm, Target, UnknownAlgorithm};
use crate::text::printable;

/// Web pages use this character for a space, so text that is pasted from them has it too.
pub(super) const NO_BREAK_SPACE: char = '\u{a0}';

/// What `-a` takes when mining.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AlgorithmChoice {
    Named(Algorithm),
    Auto,
}

impl FromStr for AlgorithmChoice {
    type Err = UnknownAlgorithm;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.eq_ignore_ascii_case("auto") {
            Ok(Self::Auto)
        } else {
            text.parse().map(Self::Named)
        }
    }
}

/// How the user names a device, or several. There may be no such device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum DeviceName {
    Index(usize),
    Pci(PciAddress),
    /// The Nth OpenCL device, of any kind.
    OpenCl(usize),
    /// Every card of one vendor.
    Vendor(Vendor),
    /// Every card.
    All,
    Cpu,
}

const DEVICE_WORDS: [(&str, DeviceName); 5] = [
    ("cpu", DeviceName::Cpu),
    ("all", DeviceName::All),
    ("nvidia", DeviceName::Vendor(Vendor::Nvidia)),
    ("amd", DeviceName::Vendor(Vendor::Amd)),
    ("intel", DeviceName::Vendor(Vendor::Intel)),
];

impl DeviceName {
    /// Whether the name stands for just one device.
    pub fn is_single(self) -> bool {
        !matches!(self, DeviceName::Vendor(_) | DeviceName::All)
    }
}

impl FromStr for DeviceName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.to_lowercase();
        if let Some((_, name)) = DEVICE_WORDS.iter().find(|(word, _)| *word == text) {
            Ok(*name)
        } else if let Ok(index) = text.parse() {
            Ok(DeviceName::Index(index))
        } else if let Some(Ok(number)) = text.strip_prefix("opencl:").map(str::parse) {
            Ok(DeviceName::OpenCl(number))
        } else if let Some(address) = PciAddress::parse(&text) {
            Ok(DeviceName::Pci(address))
        } else {
            Err("write a GPU's number such as 0, a PCI address such as 01:00.0, or cpu; \
                 or else all, nvidia, amd, intel or opencl:N"
                .into())
        }
    }
}

impl std::fmt::Display for DeviceName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            DeviceName::Index(index) => write!(f, "{index}"),
            DeviceName::Pci(address) => write!(f, "{address}"),
            DeviceName::OpenCl(number) => write!(f, "opencl:{number}"),
            _ => {
                let word = DEVICE_WORDS.iter().find(|(_, name)| name == self);
                f.write_str(word.map_or("other", |(word, _)| word))
            }
        }
    }
}

/// Values with commas between them. Never empty.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct List<T>(pub Vec<T>);

impl<T: Copy> List<T> {
    /// The last value stands for all that follow it.
    pub fn nth(&self, position: usize) -> T {
        self.0[position.min(self.0.len() - 1)]
    }
}

impl<T: FromStr<Err: ToString>> FromStr for List<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if has_blank_place(text) {
            return Err("a place in the list is blank; fill it, or write _ to skip a card".into());
        }
        let mut items = Vec::new();
        for item in text.split(is_separator).filter(|item| !item.is_empty()) {
            items.push(item.parse::<T>().map_err(|error| error.to_string())?);
        }
        if items.is_empty() {
            return Err("give at least one value".into());
        }
        Ok(List(items))
    }
}

fn is_separator(c: char) -> bool {
    c == ',' || c.is_whitespace()
}

/// To drop a blank would give each later value to the wrong card. Commas at the end do no harm.
pub(super) fn has_blank_place(list: &str) -> bool {
    let list = list.trim_end_matches(is_separator);
    !list.is_empty() && list.split(',').any(|place| place.trim().is_empty())
}

/// Whether a list's value leaves its card alone.
pub(super) fn is_skip(value: &str) -> bool {
    matches!(value, "_" | "*")
}

fn number_in<T: FromStr + PartialOrd>(
    text: &str,
    range: std::ops::RangeInclusive<T>,
    wanted: &str,
) -> Result<T, String> {
    match text.parse() {
        Ok(number) if range.contains(&number) => Ok(number),
        _ => Err(format!("write {wanted}")),
    }
}

/// From 1 to 100.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Percent(pub u8);

impl FromStr for Percent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if is_skip(text) {
            return Ok(Percent(100));
        }
        number_in(text.trim_end_matches('%'), 1..=100, "a whole percentage from 1 to 100")
            .map(Percent)
    }
}

/// 0 is no temperature.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Celsius(pub u32);

impl FromStr for Celsius {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if is_skip(text) {
            return Ok(Celsius(0));
        }
        number_in(text, 0..=150, "whole degrees Celsius, up to 150").map(Celsius)
    }
}

/// A time of at least `MIN_MS` milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Seconds<const MIN_MS: u32 = 0>(pub Duration);

impl<const MIN_MS: u32> FromStr for Seconds<MIN_MS> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let least = f64::from(MIN_MS) / 1000.0;
        let wanted = format!("a number of seconds from {least} to 10000000");
        let seconds = number_in(text, least..=1e7, &wanted)?;
        // -0 is in range too.
        Ok(Seconds(Duration::from_secs_f64(seconds.abs())))
    }
}

/// Of one kilowatt-hour, in the user's currency.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Price(pub f64);

impl FromStr for Price {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // After a zero, a comma can only be a decimal one. In 1,500 it could be either.
        let text = if text.starts_with("0,") { text.replacen(',', ".", 1) } else { text.into() };
        let wanted = "the price of a kilowatt-hour as a bare number, such as 0.28";
        // -0 is in range too.
        number_in(&text, 0.0..=1e6, wanted).map(|price: f64| Price(price.abs()))
    }
}

/// A group's name appears in logs, pages and metrics.
pub(super) fn group_name(text: &str) -> Result<String, &'static str> {
    if printable(text) != text || !(1..=32).contains(&text.chars().count()) {
        return Err("write 1 to 32 characters that can be printed");
    }
    Ok(text.into())
}

pub(crate) fn difficulty(text: &str) -> Result<Target, &'static str> {
    text.parse().ok().and_then(Target::from_difficulty).ok_or("write a positive number of hashes")
}

pub(crate) fn gibibytes(text: &str) -> Result<f64, String> {
    number_in(text, 1.0..=65_535.0, "a number of GiB from 1 on, such as 8 or 7.5")
}

/// `ADDR:PORT`, or a bare port, which means loopback.
pub(crate) fn socket_address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text);
    match port.parse() {
        Ok(port) => Ok(SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), port)),
        Err(_) => text.parse().map_err(|_| "write PORT, or IP:PORT such as 127.0.0.1:4067"),
    }
}

/// Where the API listens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ApiBind {
    pub address: SocketAddr,
    /// Asked for as in ethminer, with a minus before the port.
    pub read_only: bool,
}

impl FromStr for ApiBind {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let plain = text.trim_start_matches('-').replacen(":-", ":", 1);
        Ok(ApiBind { address: socket_address(&plain)?, read_only: plain != text })
    }
}

/// Parses a value that may hold a password. Unlike clap's own, its errors do not repeat it.
#[derive(Clone)]
pub(super) struct Redacted<T>(pub fn(&str) -> Result<T, crate::stratum::UrlError>);

impl<T: Clone + Send + Sync + 'static> TypedValueParser for Redacted<T> {
    type Value = T;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&clap::Arg>,
        value: &std::ffi::OsStr,
    ) -> Result<T, clap::Error> {
        let text = StringValueParser::new().parse_ref(command, arg, value)?;
        let Redacted(parse) = self;
        parse(&text).map_err(|error| {
            let name = arg.and_then(clap::Arg::get_long).unwrap_or("url");
            let message = format!("bad {name}: {error}\n");
            clap::Error::raw(clap::error::ErrorKind::ValueValidation, message)
        })
    }
}
