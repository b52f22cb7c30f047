//! A card's model as a user writes it, and whether a card's name is of that model.
//!
//! Names are compared word by word, without their brands, and the model must be the end of the
//! name. So `3070` and `RTX3070` are both an "NVIDIA GeForce RTX 3070", and neither is an
//! "RTX 3070 Ti". A size such as `6GB` counts only where the user has written one.

use std::fmt;
use std::str::FromStr;

use crate::text::printable;

/// Drivers differ in these words for one and the same card.
const BRAND_WORDS: [&str; 8] =
    ["nvidia", "geforce", "amd", "radeon", "intel", "series", "graphics", "gpu"];
const TRADE_MARKS: [&str; 2] = ["(r)", "(tm)"];

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Model {
    written: String,
    /// Those before its size.
    words: Vec<String>,
    gigabytes: Option<u64>,
}

/// Models with commas between them. Never empty.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Models(Vec<Model>);

impl Model {
    fn read(name: &str) -> Model {
        let mut words = words_of(name);
        words.retain(|word| !BRAND_WORDS.contains(&word.as_str()));

        let mut gigabytes = None;
        if let Some(at) = words.windows(2).position(is_size) {
            gigabytes = words[at].parse().ok();
            // What follows is the kind of memory, as in "H100 80GB HBM3".
            words.truncate(at);
        }
        Model { written: name.trim().into(), words, gigabytes }
    }

    fn is_of(&self, card: &Model, card_gigabytes: Option<u64>) -> bool {
        let has_size = |size| card.gigabytes == Some(size) || card_gigabytes == Some(size);
        card.words.ends_with(&self.words) && self.gigabytes.is_none_or(has_size)
    }
}

fn is_size(pair: &[String]) -> bool {
    pair[0].parse::<u64>().is_ok() && matches!(pair[1].as_str(), "gb" | "gib")
}

/// Each run of letters and each run of digits, in lower case.
fn words_of(name: &str) -> Vec<String> {
    let mut name = name.to_lowercase();
    for mark in TRADE_MARKS {
        name = name.replace(mark, " ");
    }
    let characters: Vec<char> = name.chars().collect();
    let is_one_word = |a: &char, b: &char| {
        (a.is_alphabetic() && b.is_alphabetic()) || (a.is_ascii_digit() && b.is_ascii_digit())
    };
    let runs = characters.chunk_by(is_one_word);
    runs.filter(|run| run[0].is_alphanumeric()).map(String::from_iter).collect()
}

impl Models {
    /// `gigabytes` is the card's memory, as its box gives it.
    pub fn include(&self, card_name: &str, gigabytes: Option<u64>) -> bool {
        let card = Model::read(card_name);
        self.0.iter().any(|model| model.is_of(&card, gigabytes))
    }
}

impl FromStr for Models {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Models, Self::Err> {
        if text.contains(['*', '?', '|']) {
            return Err(r#"it takes no pattern; list the models, as in ["RTX 3070", "RTX 3080"]"#);
        }
        let models: Vec<_> =
            text.trim_end_matches([',', ' ']).split(',').map(Model::read).collect();
        if models.iter().any(|model| model.words.is_empty()) {
            return Err(r#"write a model that `warpick devices` shows, such as "RTX 3070""#);
        }
        Ok(Models(models))
    }
}

impl fmt::Display for Models {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.0.iter().map(|model| printable(&model.written)).collect();
        f.write_str(&names.join(" or "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each with its memory.
    const CARDS: [(&str, u64); 17] = [
        ("NVIDIA GeForce RTX 3070", 8),
        ("GeForce RTX 3070", 8),
        ("NVIDIA GeForce RTX 3070 Ti", 8),
        ("NVIDIA GeForce RTX 3070 Laptop GPU", 8),
        ("NVIDIA GeForce RTX 3060", 12),
        ("NVIDIA GeForce RTX 4070 SUPER", 12),
        ("NVIDIA GeForce RTX 4070 Ti SUPER", 16),
        ("NVIDIA GeForce GTX 1060 3GB", 3),
        ("NVIDIA GeForce GTX 1060 6GB", 6),
        ("NVIDIA RTX A4000", 16),
        ("Quadro RTX 4000", 8),
        ("NVIDIA H100 80GB HBM3", 80),
        ("NVIDIA A10", 23),
        ("AMD Radeon RX 6700 XT", 12),
        ("Radeon RX 580 Series", 8),
        ("AMD Radeon RX 5800", 8),
        ("Intel(R) Arc(TM) A770 Graphics", 16),
    ];

    fn places_of(written: &str) -> Vec<usize> {
        let models: Models = written.parse().unwrap();
        (0..CARDS.len()).filter(|at| models.include(CARDS[*at].0, Some(CARDS[*at].1))).collect()
    }

    #[test]
    fn a_model_is_that_card_and_no_relative_of_it() {
        let cases: [(&str, &[usize]); 18] = [
            ("RTX 3070", &[0, 1]),
            (" rtx3070 ", &[0, 1]),
            ("3070", &[0, 1]),
            ("GeForce\u{a0}RTX-3070", &[0, 1]),
            ("3070Ti", &[2]),
            ("RTX 3070,RTX 3070 Ti,", &[0, 1, 2]),
            ("RTX 307", &[]),
            ("RTX 3060 12GB", &[4]),
            ("RTX 3060 8 GB", &[]),
            ("RTX 4070 Super", &[5]),
            ("GTX 1060", &[7, 8]),
            ("GTX 1060 6GB", &[8]),
            ("RTX 4000", &[10]),
            ("H100", &[11]),
            ("A100", &[]),
            ("RX 6700", &[]),
            ("RX 580", &[14]),
            ("Arc A770", &[16]),
        ];
        for (written, expected) in cases {
            assert_eq!(places_of(written), expected, "{written}");
        }
        for (place, (name, _)) in CARDS.iter().enumerate() {
            assert!(places_of(name).contains(&place), "{name}");
        }
    }

    #[test]
    fn a_brand_a_blank_or_a_pattern_is_no_model() {
        for written in ["", "NVIDIA", "8GB", "RTX 3070,,RTX 3080", "RTX 30*"] {
            assert!(written.parse::<Models>().is_err(), "{written}");
        }
    }
}
