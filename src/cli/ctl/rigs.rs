//! The rigs that the user has named, on the command line and in a file.

use std::net::Ipv6Addr;
use std::path::Path;

use hyper::http::uri::Authority;

use super::read_text;
use crate::failure::Failure;
use crate::text::printable;

const USUAL_PORT: u16 = 4067;

/// Where one rig's API is.
#[derive(Clone, Debug)]
pub(super) struct Rig {
    /// As the user wrote it.
    pub name: String,
    pub host: String,
    pub port: u16,
}

impl Rig {
    /// The address of its dashboard will do too. An error does not repeat `text`, which may be a token.
    fn read(text: &str) -> Result<Rig, &'static str> {
        if text.parse::<Ipv6Addr>().is_ok() {
            return Ok(Rig { name: text.into(), host: text.into(), port: USUAL_PORT });
        }
        let wanted = "write one rig as HOST or HOST:PORT, such as rig1.example:4067";
        let lower_case = text.to_lowercase();
        let address =
            lower_case.strip_prefix("http://").unwrap_or(&lower_case).trim_end_matches('/');
        let authority: Authority = address.parse().map_err(|_| wanted)?;
        let port = match address.strip_prefix(authority.host()).ok_or(wanted)? {
            "" => USUAL_PORT,
            rest => rest.strip_prefix(':').and_then(|port| port.parse().ok()).ok_or(wanted)?,
        };
        let host = authority.host().trim_matches(['[', ']']);
        // A bare number would be taken for an IP address, and is more likely a port.
        if host.chars().all(|c| c.is_ascii_digit()) || host.contains([',', ';', '=']) {
            return Err(wanted);
        }
        Ok(Rig { name: text.into(), host: host.into(), port })
    }

    fn is_same(&self, other: &Rig) -> bool {
        self.host == other.host && self.port == other.port
    }
}

/// In their order, and each once. In the file, `#` starts a comment.
pub(super) fn collect(named: &[String], file: Option<&Path>) -> Result<Vec<Rig>, Failure> {
    let mut written = Vec::new();
    for (number, text) in (1..).zip(named) {
        written.push((format!("rig {number} of the command line"), text.trim().to_owned()));
    }
    if let Some(path) = file {
        for (number, line) in (1..).zip(read_text(path)?.lines()) {
            let text = line.split('#').next().unwrap_or_default().trim();
            if !text.is_empty() {
                written.push((format!("{}:{number}", path.display()), text.to_owned()));
            }
        }
    }

    let mut rigs: Vec<Rig> = Vec::new();
    for (place, text) in written {
        let rig = Rig::read(&text)
            .map_err(|advice| Failure::usage(printable(&format!("{place}: {advice}"))))?;
        if !rigs.iter().any(|known| known.is_same(&rig)) {
            rigs.push(rig);
        }
    }
    if rigs.is_empty() {
        return Err(Failure::usage(
            "no rig is named; add HOST or HOST:PORT for each, or list them in a file for --rigs",
        ));
    }
    Ok(rigs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rig_is_a_host_with_or_without_its_port() {
        let cases = [
            ("rig1.example", "rig1.example", 4067),
            ("HTTP://Rig1.example:80/", "rig1.example", 80),
            ("192.0.2.1:5", "192.0.2.1", 5),
            ("::1", "::1", 4067),
            ("[::1]:5", "::1", 5),
        ];
        for (text, host, port) in cases {
            let rig = Rig::read(text).unwrap();
            assert_eq!((rig.host.as_str(), rig.port), (host, port));
        }
        for text in ["4067", "a:70000", "a:", ":5", "https://a", "u:p@a", "a b", "a,b", "a/b", ""] {
            assert!(Rig::read(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let text =
            "\u{feff}# The barn\r\n a.example  # north\r\n\r\n\u{a0}b.example:5\r\nA.example:4067";
        let utf_16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &utf_16] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, bytes).unwrap();
            let rigs = collect(&["c.example".into()], Some(file.path())).unwrap();
            let names: Vec<_> = rigs.iter().map(|rig| rig.name.as_str()).collect();
            assert_eq!(names, ["c.example", "a.example", "b.example:5"]);
        }
    }
}
