//! Text from outside, made safe to show.
//!
//! Whatever a pool, a node or a file says goes through [`printable`] before it reaches a log.

/// Stands for a secret wherever one would be printed.
pub(crate) const HIDDEN: &str = "***";

const MAX_CHARS: usize = 300;

/// Shortens `text` and blanks whatever could steer a terminal, break a log line or reorder it.
pub(crate) fn printable(text: &str) -> String {
    let blanked = text.chars().map(|c| if can_steer(c) { ' ' } else { c });
    let mut shown: String = blanked.take(MAX_CHARS).collect();
    if text.chars().count() > MAX_CHARS {
        shown.push_str("...");
    }
    shown
}

fn can_steer(c: char) -> bool {
    let is_line_separator = matches!(c, '\u{2028}' | '\u{2029}');
    let is_direction_mark = matches!(c, '\u{061c}' | '\u{200e}' | '\u{200f}');
    let is_direction_override = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || is_line_separator || is_direction_mark || is_direction_override
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outside_text_cannot_steer_a_terminal() {
        assert_eq!(printable("a\x1b[2J\r\nb\u{9b}\u{202e}é"), "a [2J  b  é");
        assert_eq!(printable(&"x".repeat(10_000)).len(), 303);
    }
}
