//! Which run gets which set of files, and what becomes of a file that cannot be used.

use super::*;
use crate::farm::tests::sample::card_id;
use crate::testing::IS_DISK_FULL;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Note {
    text: String,
}

impl RunFile for Note {
    const NAME: &str = "note";
    const VERSION: u32 = 1;
}

fn note(text: &str) -> Note {
    Note { text: text.into() }
}

fn run_with(cards: &[usize], folder: &Path) -> RunFiles {
    let files = RunFiles::new(StateFolder::new(Some(folder)));
    files.claim(cards.iter().copied().map(card_id).collect());
    files
}

#[test]
fn miners_that_share_a_folder_each_find_their_own_files_in_any_order() {
    let folder = tempfile::tempdir().unwrap();
    let run = |cards| run_with(cards, folder.path());
    let side_by_side = [run(&[0, 1]), run(&[2])];
    side_by_side[0].write(&note("first")).unwrap();
    side_by_side[1].write(&note("second")).unwrap();
    drop(side_by_side);

    assert_eq!(run(&[2]).read(), Some(note("second")));
    assert_eq!(run(&[0]).read(), Some(note("first")), "one card is tried alone");
    assert_eq!(run(&[1, 3]).read(), Some(note("first")), "one card has been replaced");
    assert_eq!(run(&[7, 8]).read::<Note>(), None, "the disk has been copied to another rig");
}

#[test]
fn two_miners_that_divide_a_rig_s_cards_do_not_write_to_one_set() {
    let folder = tempfile::tempdir().unwrap();
    let run = |cards| run_with(cards, folder.path());
    run(&[0, 1]).write(&note("both")).unwrap();
    let side_by_side = [run(&[0]), run(&[1])];
    assert_eq!(side_by_side.map(|files| files.read()), [Some(note("both")), None]);
}

#[test]
fn a_file_that_is_damaged_or_of_a_later_version_is_put_aside_whole() {
    for content in ["", r#"{"version":1,"te"#, r#"{"version":2,"text":"new"}"#] {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("note.json"), content).unwrap();
        let files = run_with(&[0], folder.path());
        assert_eq!(files.read::<Note>(), None);
        files.write(&note("afresh")).unwrap();
        assert_eq!(fs::read_to_string(folder.path().join("note.unread")).unwrap(), content);
    }
}

#[test]
fn on_a_full_disk_the_history_makes_way_and_the_earlier_file_stays_whole() {
    let folder = tempfile::tempdir().unwrap();
    let history = folder.path().join("history.json");
    fs::write(&history, "{}").unwrap();
    let files = run_with(&[0], folder.path());
    files.write(&note("earlier")).unwrap();

    IS_DISK_FULL.set(true);
    assert!(files.write(&note("later")).is_err());
    assert!(!history.exists());
    assert_eq!(files.read(), Some(note("earlier")));
}
