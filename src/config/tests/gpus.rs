//! Lists and `[[gpus]]` tables, through to each card's settings.

use super::{CLEAN, flags, with_file};

#[test]
fn the_tables_for_one_card_add_up() {
    let file = format!(
        "{CLEAN}[[gpus]]\ndevice = 'nvidia'\ntemp_stop = 70\nintensity = 20\n\
         [[gpus]]\ndevice = 0\nintensity = 30\n\
         [[gpus]]\ndevice = 0\npl = 100\n"
    );
    let card = with_file(file, &[]).unwrap().gpus.settings(0, |_| true).unwrap();
    assert_eq!(card.heat.core.unwrap().pause_at, 70);
    assert_eq!(card.intensity, 30);
}

#[test]
fn a_list_is_too_long_only_if_the_cards_can_be_counted() {
    let warnings = |more: &str| {
        flags(&format!("-a kawpow -o a:1 -u W --pl 100,110,120 {more}")).unwrap().warnings
    };
    assert!(warnings("-d 0,1")[0].contains("--pl has 3 values, but -d names only 2"));
    for more in ["-d nvidia", "-d 0,amd", "--cuda 1"] {
        assert_eq!(warnings(more), [""; 0], "{more}");
    }
}
