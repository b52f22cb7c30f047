//! Keeps the manual's tables the same as the code that they are printed from.

use std::{env, fs};

const START: &str = "<!-- printed from the code -->\n";
const END: &str = "<!-- end -->\n";

/// Fails unless `page` has `printed` between its two marks. `WARPICK_RECORD` puts it there.
pub fn assert_printed(page: &str, printed: &str) {
    let text = fs::read_to_string(page).unwrap();
    let (before, rest) = text.split_once(START).expect("the first mark");
    let (_, after) = rest.split_once(END).expect("the second mark");
    let wanted = format!("{before}{START}\n{}\n\n{END}{after}", printed.trim());
    if env::var_os("WARPICK_RECORD").is_some() {
        fs::write(page, wanted).unwrap();
    } else {
        let remedy = "WARPICK_RECORD=1 scripts/test --lib the_manual_has";
        assert!(text == wanted, "{page} is out of date; run `{remedy}`");
    }
}
