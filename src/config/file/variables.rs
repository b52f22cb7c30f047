//! `${NAME}` in a value, which stands for the environment's variable. `$${` is the characters `${`.
//!
//! A `$` that no `{` follows is only itself, and so is a `${` that neither a name nor a `}` follows.
//! A stored password may have any `${` in it by chance, so there it stays as it is, unless it names
//! a variable that is set, or one in capitals.

/// A value with its variables put in.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Expansion {
    pub text: String,
    /// The variables that were read.
    pub names: Vec<String>,
    /// Whether it has a `${NAME}` that was taken for part of a password.
    pub has_doubt: bool,
}

/// Not every shell exports `HOSTNAME`, and systemd does not.
pub(in crate::config) fn from_environment(name: &str) -> Option<String> {
    let value = std::env::var(name).ok();
    if name == "HOSTNAME" && value.as_ref().is_none_or(String::is_empty) {
        return sysinfo::System::host_name();
    }
    // A file of variables may have been saved with CRLF.
    value.map(|value| value.trim_end_matches('\r').into())
}

pub(super) fn expand(
    written: &str,
    is_password: bool,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Expansion, String> {
    let not_set = |name: &str| format!("the environment has no {name}; set it");
    if let Some(name) = whole_variable(written) {
        let text = variable(name).ok_or_else(|| not_set(name))?;
        return Ok(Expansion { text, names: vec![name.into()], has_doubt: false });
    }

    let mut expansion = Expansion::default();
    let mut rest = written;
    while let Some((before, after)) = rest.split_once("${") {
        rest = after;
        if let Some(before) = before.strip_suffix('$') {
            expansion.text += &format!("{before}${{");
            continue;
        }
        expansion.text += before;
        let reference = after.split_once('}').filter(|(name, _)| is_name(name));
        // Within other text, an empty one would leave half a wallet or half an address.
        let value = reference.and_then(|(name, _)| variable(name)).filter(|text| !text.is_empty());
        let may_be_mistyped = after.starts_with(char::is_alphabetic) || after.contains('}');
        match (reference, value) {
            (Some((name, after_name)), Some(value)) => {
                expansion.text += &value;
                expansion.names.push(name.into());
                rest = after_name;
            }
            (Some((name, _)), None) if !is_password || !name.contains(char::is_lowercase) => {
                let cause = match variable(name) {
                    Some(_) => format!("the environment's {name} is empty; give it a value"),
                    None => not_set(name),
                };
                return Err(format!("{cause}, or write $${{ for the characters ${{"));
            }
            (None, _) if may_be_mistyped && !is_password => {
                return Err("write ${NAME} for a variable, or $${ for the characters ${".into());
            }
            _ => {
                expansion.text += "${";
                expansion.has_doubt |= reference.is_some();
            }
        }
    }
    expansion.text += rest;
    Ok(expansion)
}

/// The name, in a value that is one variable and no more.
fn whole_variable(text: &str) -> Option<&str> {
    let name = text.trim().strip_prefix("${")?.strip_suffix('}')?;
    (!name.contains('}')).then_some(name)
}

fn is_name(text: &str) -> bool {
    let starts_well = text.starts_with(|c: char| !c.is_ascii_digit());
    starts_well && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(written: &str, is_password: bool) -> Result<String, String> {
        let variable = |name: &str| match name {
            "RIG" | "rig" => Some("r1".to_owned()),
            "LOOP" => Some("${RIG}".into()),
            "EMPTY" => Some(String::new()),
            _ => None,
        };
        expand(written, is_password, variable).map(|expansion| expansion.text)
    }

    #[test]
    fn variables_are_put_in_once_and_other_dollars_stay() {
        let cases = [
            ("W.${RIG}", "W.r1"),
            ("${RIG}-${rig}", "r1-r1"),
            ("a${LOOP}", "a${RIG}"),
            ("$${RIG} $$${RIG}", "${RIG} $${RIG}"),
            ("pa$$word$ $RIG {RIG}", "pa$$word$ $RIG {RIG}"),
            ("a${ b${", "a${ b${"),
            ("${EMPTY}", ""),
        ];
        for (written, expected) in cases {
            for is_password in [false, true] {
                assert_eq!(expanded(written, is_password).unwrap(), expected);
            }
        }
    }

    #[test]
    fn what_names_no_variable_is_an_error_unless_a_password_may_have_it_by_chance() {
        for written in ["a${b}c", "a${}", "a${RIG", "a${RIG:-x}", "${1}a"] {
            assert!(expanded(written, false).unwrap_err().contains("$${"), "{written}");
            assert_eq!(expanded(written, true).unwrap(), written);
        }
        for written in ["d=${UNSET}", "${unset}"] {
            assert!(expanded(written, true).unwrap_err().contains("the environment has no"));
        }
        assert!(expanded("d=${EMPTY}", true).unwrap_err().contains("EMPTY is empty"));
    }
}
