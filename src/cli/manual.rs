//! `warpick man` and `warpick completions`, both made from the flags' own definitions.

use clap_mangen::Man;

use super::commands::command;
use super::{Failure, say};

pub(super) fn completions(shell: clap_complete::Shell) -> Result<(), Failure> {
    let mut script = Vec::new();
    // Mining needs no command's name, so its flags are offered at the top too.
    let mine: Vec<_> = command()
        .find_subcommand("mine")
        .into_iter()
        .flat_map(|mine| mine.get_arguments().cloned())
        .collect();
    clap_complete::generate(shell, &mut command().args(mine), "warpick", &mut script);
    say(String::from_utf8_lossy(&script));
    Ok(())
}

/// One page, with a section for each command's flags.
pub(super) fn man() -> Result<(), Failure> {
    let mut page = Vec::new();
    Man::new(command()).render(&mut page)?;
    let mut page = String::from_utf8_lossy(&page).replace("warpick\\-", "warpick ");
    for command in
        command().get_subcommands().filter(|command| command.get_arguments().next().is_some())
    {
        let mut flags = Vec::new();
        Man::new(command.clone()).render_options_section(&mut flags)?;
        let name = command.get_name().to_uppercase();
        page += &format!(
            ".SH \"WARPICK {name}\"\n{}",
            String::from_utf8_lossy(&flags).replace(".SH ", ".SS ")
        );
    }
    say(page);
    Ok(())
}
