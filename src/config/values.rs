//! The types of the settings' values, and how they are written.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;

use clap::builder::{StringValueParser, TypedValueParser};

use crate::device::PciAddress;
use crate::pow::{Algorithm, Target, UnknownAlgorithm};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeviceName {
    Index(usize),
    Pci(PciAddress),
    Cpu,
}

impl FromStr for DeviceName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text.parse(), PciAddress::parse(text)) {
            _ if text.eq_ignore_ascii_case("cpu") => Ok(DeviceName::Cpu),
            (Ok(index), _) => Ok(DeviceName::Index(index)),
            (_, Some(address)) => Ok(DeviceName::Pci(address)),
            _ => {
                Err("write a GPU's number such as 0, a PCI address such as 01:00.0, or cpu".into())
            }
        }
    }
}

impl std::fmt::Display for DeviceName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            DeviceName::Index(index) => write!(f, "{index}"),
            DeviceName::Pci(address) => write!(f, "{address}"),
            DeviceName::Cpu => write!(f, "cpu"),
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
        let items = text.split([',', ' ']).filter(|item| !item.is_empty());
        let items: Result<Vec<T>, _> = items.map(str::parse).collect();
        match items.map_err(|error| error.to_string())? {
            items if items.is_empty() => Err("give at least one value".into()),
            items => Ok(List(items)),
        }
    }
}

fn number_in<T: FromStr + PartialOrd>(
    text: &str,
    range: std::ops::RangeInclusive<T>,
    wanted: &str,
) -> Result<T, String> {
    text.parse()
        .ok()
        .filter(|number| range.contains(number))
        .ok_or_else(|| format!("write {wanted}"))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Percent(pub u8);

impl FromStr for Percent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        number_in(text.trim_end_matches('%'), 1..=100, "a whole percentage from 1 to 100")
            .map(Percent)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Celsius(pub u32);

impl FromStr for Celsius {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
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
        let seconds =
            number_in(text, least..=1e7, &format!("a number of seconds from {least} to 10000000"))?;
        Ok(Seconds(Duration::from_secs_f64(seconds.abs())))
    }
}

pub(crate) fn difficulty(text: &str) -> Result<Target, &'static str> {
    text.parse().ok().and_then(Target::from_difficulty).ok_or("write a positive number of hashes")
}

pub(crate) fn gibibytes(text: &str) -> Result<f64, String> {
    number_in(text, 1.0..=65_535.0, "a number of GiB from 1 on, such as 8 or 7.5")
}

/// `ADDR:PORT`, or a bare port, which means loopback.
pub(crate) fn socket_address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse();
    let on_loopback = port.map(|port| SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), port));
    on_loopback
        .or_else(|_| text.parse())
        .map_err(|_| "write PORT, or IP:PORT such as 127.0.0.1:4067")
}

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
        self.0(&StringValueParser::new().parse_ref(command, arg, value)?).map_err(|error| {
            let name = arg.and_then(clap::Arg::get_long).unwrap_or("url");
            clap::Error::raw(
                clap::error::ErrorKind::ValueValidation,
                format!("bad {name}: {error}\n"),
            )
        })
    }
}
