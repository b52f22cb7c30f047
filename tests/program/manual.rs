//! The README and the manual, as a reader would use them. Nothing here mines or touches a card.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::*;

/// The ways in which the pages name the program.
const PROGRAM_NAMES: [&str; 4] =
    ["warpick ", "sudo warpick ", "target/release/warpick ", ".\\warpick.exe "];
/// Each must show at least one command, so that a change of layout cannot leave it untested.
const TASK_PAGES: [&str; 19] = [
    "README.md",
    "docs/linux.md",
    "docs/windows.md",
    "docs/coins.md",
    "docs/backups.md",
    "docs/power.md",
    "docs/tuning.md",
    "docs/cooling.md",
    "docs/undo.md",
    "docs/cards.md",
    "docs/groups.md",
    "docs/farm.md",
    "docs/energy.md",
    "docs/reloading.md",
    "docs/amd-intel.md",
    "docs/monitoring.md",
    "docs/hooks.md",
    "docs/switching.md",
    "docs/troubleshooting.md",
];

/// Something on a page that a reader would copy.
enum Example {
    /// The arguments of a `warpick` command, as typed in a shell.
    Command(String),
    ConfigFile(String),
}

fn pages() -> Vec<PathBuf> {
    let files = fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path());
    let pages = files.filter(|file| file.extension().is_some_and(|ending| ending == "md"));
    pages.chain(["README.md".into(), "CHANGELOG.md".into()]).collect()
}

fn as_command(line: &str) -> Option<Example> {
    let arguments = PROGRAM_NAMES.iter().find_map(|name| line.trim().strip_prefix(name))?;
    let without_comment = arguments.split(" #").next()?;
    Some(Example::Command(without_comment.into()))
}

/// Those in blocks of code, and the commands that tables and sentences give in full.
fn examples(page: &str) -> Vec<Example> {
    let mut examples = Vec::new();
    for (number, part) in page.replace("\\\n", " ").split("```").enumerate() {
        let is_prose = number % 2 == 0;
        if is_prose {
            let quoted = part.split('`').skip(1).step_by(2);
            examples.extend(quoted.filter(|code| code.contains(" -o ")).filter_map(as_command));
        } else if let Some(file) = part.strip_prefix("toml\n") {
            examples.push(Example::ConfigFile(file.into()));
        } else if !part.starts_with("text\n") {
            examples.extend(part.lines().filter_map(as_command));
        }
    }
    examples
}

/// Mining gets `--dry-run`. Any other command gets `--help`, which ends it once its flags are read.
fn try_command(arguments: &str, folder: &Path) {
    let is_mining = arguments.starts_with('-') || arguments.starts_with("mine ");
    let ending = if is_mining { "--dry-run" } else { "--help" };
    let arguments = arguments.replace("--dry-run", "").replace("/etc/warpick/warpick", "rig");

    let mut shell = Command::new("sh");
    shell.arg("-c").arg(format!("exec \"$0\" {arguments} {ending}")).arg(program());
    shell.current_dir(folder).env("WARPICK_LOCK_SETTINGS", "1");
    finished(&mut shell, 0);
}

#[test]
fn every_command_and_config_file_is_accepted() {
    for page in pages() {
        let examples = examples(&fs::read_to_string(&page).unwrap());
        let is_task = TASK_PAGES.iter().any(|task| page == Path::new(task));
        assert!(!(is_task && examples.is_empty()), "{page:?} shows no command");

        // A command that names `rig.toml` gets the file that the page showed last.
        let folder = tempfile::tempdir().unwrap();
        let config = folder.path().join("rig.toml");
        fs::copy("config/minimal.toml", &config).unwrap();
        for example in examples {
            match example {
                Example::Command(arguments) => try_command(&arguments, folder.path()),
                Example::ConfigFile(text) => {
                    fs::write(&config, text).unwrap();
                    try_command("-c rig.toml", folder.path());
                }
            }
        }
    }
}

/// The name by which a link reaches a heading.
fn anchor(heading: &str) -> String {
    let is_kept = |c: &char| c.is_alphanumeric() || matches!(c, ' ' | '-' | '_');
    let kept: String = heading.trim_start_matches('#').trim().chars().filter(is_kept).collect();
    kept.to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_leads_somewhere_and_the_readme_lists_every_page() {
    let readme = fs::read_to_string("README.md").unwrap();
    for page in pages() {
        let is_listed = readme.contains(&format!("]({})", page.display()));
        assert!(is_listed || page.ends_with("README.md"), "the README does not list {page:?}");

        let text = fs::read_to_string(&page).unwrap();
        for link in text.split("](").skip(1).filter_map(|rest| rest.split(')').next()) {
            let (name, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if name.is_empty() { page.clone() } else { page.with_file_name(name) };
            assert!(target.exists(), "{page:?} links to {link}");
            if !wanted.is_empty() {
                let target = fs::read_to_string(target).unwrap();
                let mut headings = target.lines().filter(|line| line.starts_with('#'));
                assert!(headings.any(|heading| anchor(heading) == wanted), "{page:?}: {link}");
            }
        }
    }
}

/// Cargo also finds the fuzzers' package in the repository, and refuses to choose.
#[test]
fn installing_from_git_names_the_package() {
    let page = fs::read_to_string("docs/linux.md").unwrap();
    let mut spans = page.split('`');
    let command = spans.find(|span| span.starts_with("cargo install") && span.contains("--git"));
    assert!(command.unwrap().ends_with(" warpick"), "{command:?}");
}
