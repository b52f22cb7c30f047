//! Text from outside, made safe to show.

const MAX_CHARS: usize = 300;

/// Shortens `text` and blanks whatever could steer a terminal, break a log line or reorder it.
pub(crate) fn printable(text: &str) -> String {
    let steers = |c: char| {
        c.is_control()
            || matches!(c, '\u{061c}' | '\u{200e}' | '\u{200f}')
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut chars = text.chars().map(|c| if steers(c) { ' ' } else { c });
    let mut shown: String = chars.by_ref().take(MAX_CHARS).collect();
    if chars.next().is_some() {
        shown.push_str("...");
    }
    shown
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
